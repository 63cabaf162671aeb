"""Records the agents of `refund_ways` with each real instrumentation, as `NAME.jsonl` in a folder.

Run it as a program of its own, since an instrumentation patches LangChain for the whole process.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver

from tests.support.refund_ways import WAYS, play

INSTRUMENTORS = {
    "official": ("opentelemetry.instrumentation.genai.langchain", "LangChainInstrumentor"),
    "openinference": ("openinference.instrumentation.langchain", "LangChainInstrumentor"),
    "openllmetry": ("opentelemetry.instrumentation.langchain", "LangchainInstrumentor"),
}


def record(name, folder):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    module, kind = INSTRUMENTORS[name]
    instrumentor = getattr(import_module(module), kind)()
    instrumentor.instrument(tracer_provider=provider)
    for way in WAYS:
        for tool in ("refund", "track"):
            play(way, tool, InMemorySaver())
    instrumentor.uninstrument()
    lines = [json.dumps(json.loads(span.to_json())) for span in exporter.get_finished_spans()]
    Path(folder, f"{name}.jsonl").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    for name in INSTRUMENTORS:
        record(name, sys.argv[1])
