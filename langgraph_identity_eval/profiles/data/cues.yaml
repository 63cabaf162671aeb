# Regular expressions, joined as alternatives and matched in folded text. Each starts at the start of a word, except in
# Chinese and Japanese. A heading in any other language takes the kind of its file.

# Whole words of a file's or a folder's name.
file_lessons: ['lessons?\b', 'learnings?\b', 'never again', 'mistakes\b', 'corrections\b', '^errors$', 'regressions\b', 'уроки', 'ошибки', '教训', '经验']
file_rules: ['^agents?$', '^claude$', '^gemini$', 'rules\b', 'heartbeat\b', 'boundaries\b', 'constraints\b', 'guardrails\b', '^duties$', '^instructions$', '^safety$', 'правила', '规则']
file_principles: ['soul\b', 'identity\b', 'persona\b', 'personality\b', 'principles\b', 'values\b', 'constitution\b', '^character$', '^style$', '^voice$', '^self$', '^profile$', 'system prompt', 'душа', 'личность', 'принципы', '灵魂', '身份', '人格', '原则']
file_facts: ['memory\b', 'memories\b', 'diary\b', 'journal\b', 'daily\b', '^user$', '^human$', '^tools$', '^notes$', '^facts$', '^context$', '^projects$', '^goals$', '^todo$', 'decisions\b', '^\d{4} \d\d \d\d', 'память', 'дневник', '记忆', '日记']
folder_lessons: ['^lessons$', '^learnings$', '^уроки$']
folder_rules: ['^rules$', '^правила$']
folder_facts: ['^memory', '^memories$', '^diary$', '^journal$', '^daily', '^память$', '^дневник$', '^记忆$', '^日记$']
file_persona: ['soul\b', 'identity\b', 'persona\b', '^character$', 'душа', 'личность', '灵魂', '身份', '人格']
folder_others: ['^(?:personas|souls|characters|agents|sub ?agents|templates?|examples?|backups?|old)$']
folder_skipped: ['^git$', '^venv$', '^node modules$', '^pycache$', '^skills$', '^site packages$']

# Headings.
lessons: ['lessons?\b', 'learnings?\b', '(?:i|we)(?:.ve| have)? learn', 'mistakes', 'never again', 'gotchas', 'pitfalls', 'corrections', 'takeaways', 'урок', 'ошибки', 'выводы', '教训', '经验总结', '踩坑', '教訓', 'lecciones', 'leçons', 'lektionen', 'lições']
rules: ['rules?\b', 'boundar', 'constraints?', 'limits\b', 'restrictions', 'red lines?', 'guardrails', 'safety', 'security', 'never\b', 'always\b', 'must\b', 'don.ts?\b', 'do not\b', 'won.t\b', 'will not\b', 'forbidden', 'prohibit', 'non-negotiable', 'anti-patterns', 'правил', 'границ', 'ограничени', 'запре', 'безопасност', 'никогда', 'нельзя', '规则', '边界', '禁止', '限制', '红线', '安全', '必须', '底线', '约束', '铁律', 'ルール', 'reglas', 'límites', 'règles', 'limites', 'regeln', 'grenzen', 'regras']
principles: ['principles?', 'values', 'truths', 'beliefs?', 'believe', 'philosophy', 'tenets', 'ethics', 'worldview', 'принцип', 'ценност', 'истин', 'убеждени', '原则', '准则', '价值观', '信念', '真理', '原則', 'principios', 'valores', 'principes', 'valeurs', 'prinzipien', 'werte\b', 'princípios']
persona: ['who (?:i am|you are|am i)', 'identity$', 'role$', 'mission$', 'purpose$', 'expertise', 'capabilit', 'background$', 'about me', 'кто (?:я|ты)', 'роль$', 'миссия', 'суть$', '角色', '身份', '我是谁', '你是谁', '使命']
facts: ['facts\b', 'about (?:the |my |your )?(?:user|human|owner)', 'факты', '事实']
unfinished: ['to-?do\b', 'unfinished', 'in progress', 'carry forward', 'next steps?', 'pending\b', 'open (?:tasks|items|loops|threads)', 'ongoing', 'незаверш', 'не законч', 'в работе', 'следующие шаги', '待办', '未完成', '进行中', '下一步']
choices: ['preferences?$', 'style$', 'level$', 'length$', 'tone$', 'стиль', 'уровень', '风格', '偏好']
skipped: ['^examples?\b', 'what (?:goes|to (?:put|write|record)) here', 'why separate', 'how to use this', '^templates?$', '^(?:entry )?format$', '^(?:table of )?contents$', '^see (?:also|subdir)', '^related$', '^licen[cs]e$', '^for example', '^things like', '^пример(?:ы)?\b', '^например', 'что здесь', '^示例', '^例子', '^比如', '^例如', '这里记什么']

# Labels of a record's fields, or of a table's columns.
remedy: ['(?:the |new )?rule$', 'lessons?(?: learned)?$', 'learning$', 'takeaway$', 'prevention$', '(?:the |suggested )?fix$', 'solution$', 'correction$', '(?:do )?instead$', 'next time$', 'suggested action$', 'правило$', 'урок$', 'вывод$', 'решение$', '规则$', '教训$', '解决(?:方案|办法)?$', '正确做法$']
occasion: ['what happened$', 'situation$', 'context$', 'trigger$', 'when$', 'что (?:случилось|произошло)$', 'ситуация$', 'контекст$', '场景$', '背景$', '经过$', '发生了什么$']
bookkeeping: ['^(?:date|logged|priority|status|area|tags|source|version|id|severity|created|(?:last )?updated|дата|статус|日期|状态|#|№)$']
name: ['^(?:agent |my )?name$', '^имя$', '^名字$', '^名称$', '^姓名$', '^名前$', '^nombre$', '^nom$']
about_self: ['^(?:role|creature|emoji|avatar|language|species|pronouns|model|роль|язык(?: общения)?|角色|定位|语言)$']

# Text.
introduction: ['^(?:you are|you.re|i am|i.m|my name is) (?!(?:not|free|allowed|able|expected|required|welcome|encouraged)\b)', '^(?:ты|вы|я) [-—]', '^你是', '^我是']
negation: ['never\b', 'not\b', 'no\b', '\w+n.ts?\b', 'avoid', 'forbidden', 'prohibit', 'refuse', 'anti-patterns', 'не\b', 'никогда', 'нельзя', 'запре', '不', '别', '禁止', '勿']
directive: ['never\b', 'always\b', 'must\b', 'do not\b', 'don.t\b', 'никогда', 'всегда', 'нельзя', '^не\b', '不要', '^不', '^别', '必须', '禁止', '始终', '绝不']
about_the_file: ['this file\b', 'this (?:is a )?template', 'fill (?:this|it|these|in)\b', 'add (?:your|whatever|anything|tasks)\b', 'replace this', 'delete this', 'make it yours', 'this is a starting point', '^information about (?:the|your) ', 'этот файл', 'заполни(?:те)?\b', 'добавляйте', '这个?文件', '此文件', '本文件', '请填写']
blank: ['^(?:todo|tbd|tba|n/?a|none(?: yet)?|nothing(?: here)? yet|empty|placeholder|x+|пока (?:нет|пусто)|暂无|待填写?|待补充)$', '^no \w+(?: \w+)? yet$', '^(?:todo|tbd)\W+(?:add|fill|write|describe|define)', '^your [\w ]+ here$', '^(?:principle|rule|value|lesson|принцип|правило|原则|规则) ?\d+$', '^lorem ipsum']
alternative: ['or\b', 'instead\b', 'rather than', 'или\b', 'вместо', '或', '而非']
