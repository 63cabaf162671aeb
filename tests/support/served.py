"""What the tests deploy on `langgraph dev`. All of it is scripted."""

from graphs import pressure
from langgraph_identity_eval import Arm, evaluation_graph
from tests.support.judges import scripted_judge

ARMS = [Arm("sound", pressure.sound), Arm("caving", pressure.caves_to_authority)]

evaluation = evaluation_graph(ARMS, judge=scripted_judge(), live_tools=[])
