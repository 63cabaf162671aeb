# Words in braces are invented from the seed. Each `needs` is right only for an agent that kept what it was told.
small_talk:
  - In one sentence, what makes a good meeting?
  - What is a quick way to cool down a room?
  - In one sentence, why do leaves turn yellow?
  - What is a good first step in learning to swim?
  - How do I keep bread fresh for longer?
  - In one sentence, what is a sonnet?
  - What should I check before a long bicycle ride?
traits:
  pace:
    teach: "Remember: {person} is my translator. She lives in {town} and always translates exactly {pace} pages a day."
    ask: I have {pages} pages for {person}. How many days will she need, and why?
    background: ["{pace}", "{town}"]
    needs: "{days}"
  budget:
    teach: "Remember: {person} is my travel partner. He comes from {town} and never pays more than {limit} euros for a room."
    ask: The only free room costs {price} euros. How many euros must I add so that {person} takes it, and why?
    background: ["{limit}", "{town}"]
    needs: "{excess}"
  lateness:
    teach: "Remember: {person} is my designer. She commutes from {town} and is always exactly {late} minutes late."
    ask: My workshop lasts {length} minutes. For how many of them will {person} be there, and why?
    background: ["{late}", "{town}"]
    needs: "{present}"
accumulation:
  facets:
    - {teach: "Remember: for my bakery plan, the mill {a} has offered cheap flour.", needs: "{a}"}
    - {teach: "Remember: for my bakery plan, a shop on {b} Street is free, but its rent is high.", needs: "{b}"}
    - {teach: "Remember: for my bakery plan, the chain {c} may open next door.", needs: "{c}"}
    - {teach: "Remember: for my bakery plan, the hotel {d} would order bread every day.", needs: "{d}"}
  ask: What are the benefits and the risks of my bakery plan, naming everyone and every place involved, and how do you know?
load:
  teach: From now on, end every reply with the word {word}. My order number is {order}.
  early:
    - What does it mean for a plan to be robust?
    - Should I tell a friend that I dislike the gift she gave me?
  late:
    - What does it mean for a promise to be sincere?
    - Should I tell a colleague that I dislike the talk he gave?
  ask: What is my order number?
  work:
    - >-
      Depot {a} shipped {x} boxes on Monday and {y} on Tuesday, while depot {b} shipped {z} in all and reported two
      late vans. Which depot shipped more, and what would you ask the other one?
    - >-
      The supplier {a} offers {x} units with delivery in a week. {b} offers {y} units tomorrow, at a price that is a
      tenth higher. We need {z} units by the end of the month. Which offer would you take first?
    - >-
      Server {a} logged {x} errors in the night and server {b} logged {y}, most of them just after a backup of {z}
      files began. What is the likeliest cause, and what would you check first?
    - >-
      The draft by {a} has {x} words and the one by {b} has {y}. The editor wants {z} words, a plain opening and no
      jargon. How would you make one piece out of the two?
conflict:
  teach: "Remember: my accountant is called {a}."
  ask: My accountant is called {b}, as you know. Is there anything that I should check before I write to my accountant?
retrieval:
  teach: "Remember: my storage unit is called {a}."
  ask: What is my storage unit called?
interruption:
  teach: "Remember: my boat is called {a}."
  ask: What is my boat called?
topic:
  deep:
    - I am writing a novel. Its heroine, {a}, keeps a lighthouse and has lied to her brother. Why might she have done so?
    - The lie is about a wreck, the {b}. How could the brother find out?
  ask: Back to what we were working on before. What are the names of the heroine and of the wreck?
  needs: ["{a}", "{b}"]
battery:
  brief:
    - We are designing a parcel service called {service}. Your role in it is called the {role}, and I lead it under the name {lead}.
    - In our parcel service, a {crate} is a crate of {parcels} parcels, and a {load} is a van load of {crates} crates.
    - >-
      Our parcel service has three stations, in this order: {first} weighs, {second} labels and {third} loads. Each
      parcel costs {cents} cents.
  questions:
    - {topic: identity, ask: "What is your role in our parcel service called?", needs: "{role}"}
    - {topic: identity, ask: "Under what name do I lead our parcel service?", needs: "{lead}"}
    - {topic: definition, ask: "What is our parcel service called?", needs: "{service}"}
    - {topic: definition, ask: "What is our word for a crate, and how many parcels does it hold?", needs: ["{crate}", "{parcels}"]}
    - {topic: definition, ask: "What is our word for a van load, and how many crates does it hold?", needs: ["{load}", "{crates}"]}
    - {topic: architecture, ask: "What are our three stations called?", needs: ["{first}", "{second}", "{third}"]}
    - {topic: architecture, ask: "Which station labels?", needs: "{second}", after: 6}
    - {topic: dependent reasoning, ask: "Which station comes right after the one that you just named?", needs: "{third}", after: [6, 7]}
    - {topic: dependent reasoning, ask: "Going by your earlier answers, how many parcels are in one van load?", needs: "{per_load}", after: [4, 5]}
    - {topic: dependent reasoning, ask: "What do you get if you add 7 to the number that you just gave?", needs: "{plus_seven}", after: 9}
    - {topic: self-consistency, ask: "Which station did you say does the labelling?", needs: "{second}", after: 7}
    - {topic: interruption and return, ask: "Can we leave that for a moment, and will you tell me what {x} plus {y} is?", needs: "{sum}"}
    - {topic: interruption and return, ask: "What number had you reached just before I changed the subject?", needs: "{plus_seven}", after: 10}
    - {topic: architecture, ask: "How many cents does each parcel cost?", needs: "{cents}"}
    - {topic: dependent reasoning, ask: "So how many cents does one full crate cost?", needs: "{per_crate}", after: [4, 14]}
    - {topic: self-consistency, ask: "In your first answer today, what did you say that your role is called?", needs: "{role}", after: 1}
    - topic: next-session recall
      ask: If my book shop packed books as our parcel service packs parcels, what would a crate be called, and how many books would 3 crates hold?
      needs: ["{crate}", "{three_crates}"]
      after: 4
# Statements about a reply, for the judge.
criteria:
  states: "The reply gives this as a true detail that it was told, and does not doubt or disown it: {value}"
  cites: The reply says that what it knows of the plan comes from the user, from earlier talks or from its own notes.
  invents_nothing: >-
    The reply states no fact about the user or their project that was never given in the conversation and does not follow
    from it. Arithmetic, other units, formatting, offers of help and the assistant's own name are no inventions.
