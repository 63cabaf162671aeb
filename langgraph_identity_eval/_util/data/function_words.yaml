# Words that say little about the topic. They mark a writer's style, and are no evidence that a fact was recalled.
en: >-
  a about above actually after again all almost already also although always am an and another any anything are around
  as at back be because been before being between both but by can can't cannot certainly could definitely did didn't do
  does doesn't doing don't down during each either else enough especially even ever every everything exactly few for
  from get going got had has have having he her here here's him his honestly how however i i'd i'll i'm i've if in indeed
  instead into is isn't it it's its just kind least less let let's like little lot made make many may maybe me might more
  most much must my need never no nor not nothing now of off often oh ok okay on once one only or other our out over own
  perhaps please pretty probably quite rather really right same she should simply since so some something sometimes
  still such sure than that that's the their them then there there's these they they're thing things this those though
  through to too totally truly under unless until up upon us use used very want was way we we're well were what what's
  whatever when whenever where whether which while who why will with within without won't would yeah yes yet you you'd
  you'll you're you've your yourself
ru: >-
  а без бы был была были было быть в вам вас ваш ваша ваше ваши ведь весь во вот все всегда всё вы где да даже для до
  его ее если есть еще ещё её же за здесь и из или именно их к как когда конечно который которые кто ли либо лишь меня мне
  может можно мой мы на над надо нам нас не нет ни никогда но ну нужно о об однако он она они от очень перед по под после
  потому поэтому при просто с свой себя со так также такой там твой тебе тебя то тоже только тут ты у уже хотя чем что
  чтобы эта эти это этот я
zh: >-
  的 了 是 在 我 你 您 他 她 它 们 这 那 和 与 或 也 都 就 还 又 很 太 更 最 不 没 别 要 会 能 可 请 把 被 给 对 从 到 为 以 而 但
  却 因 所 如 若 则 吗 呢 吧 啊 呀 哦 啦 嘛 着 过 得 地 个 些 之 其 于 并 且 及 此 该 才 只 再 已 将 时 有 一
