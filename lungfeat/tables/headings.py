"""What a heading says of its column. Values decide wherever they can."""

import re
from functools import lru_cache

from lungfeat.tables.names import fold

_PERSON = r"(patients?|patienten|pat|pt|subject|subj|participant|person|individual)"
_NUMBER = r"(id|no|nr|num|number|nummer|code|identifier)"
_UNITS = r"(time|days?|weeks?|months?|mos?|years?|yrs?|duration)"
_KINDS = {
    "names": rf"^({_PERSON} ?s? ?)?((first|last|full|given|family|middle|maiden|sur|fore|f|l) ?)?names?$"
    r"|\b(surname|vorname|nachname|nom|pr[eé]nom|apellidos?|cognome|naam|initials)\b|^(nombre|nome)$"
    r"|姓名|名字|氏名|성명|이름",
    "birth dates": r"\b(dob|d o b|yob|(date|year) born|b(irth)? ?(date|day|dt|year|yr)|dateofbirth|patientbirthdate"
    r"|geburts(datum|tag|jahr)|geb datum|geboortedatum)\b|\b(date|day|year) (of )?birth\b|^(birth|born|born on)$"
    r"|\b(naissance|nacimiento|nascita|nascimento)\b|出生(日|年|时间)|生日|生年月日|생년월일",
    "accession numbers": r"accession|\bacc ?(no|nr|num|number)\b|检查号|检查编号|影像号|放射号",
    "personal details": r"\b(ssn|social security|passport|e ?mail|telephone|address|postcode|(postal|zip) code)\b"
    r"|^(phone|tel|mobile)( no| number)?$|\bphone (no|number)\b|身份证|电话|手机号|住址|地址",
    "whole name": rf"^(({_PERSON} ?s? ?)?(full ?)?name|(患者|病人)?姓名)$",
    "part of a name": r"name|^(first|last|given|who)$",
    "record number": r"^mrn$|\b(hospital|nhs|chi|insurance|medical record) (no|nr|number)$|住院号|病案号|病历号|门诊号",
    "case id": r"^case ?id$",
    "id": r"^id$",
    "patient id": rf"^{_PERSON} ?{_NUMBER}$|^(seqn|usubjid|mrn|record id)$|^编号$|^(患者|病人|病例) ?(编号|id)$",
    "scan id": rf"^(scan|study|sample|image|ct|exam|case) ?{_NUMBER}$",
    "person": rf"^({_PERSON}|case|identifier|[psre]id)$",
    "any id": r"\b(id|uid|uuid)$|^id\b|\b(record|serial) (no|number)$|编号",
    "counter": r"^(no|nr|n|number|index|row|row number|serial|序号|unnamed \d+|)$",
    "thing": r"\b(drugs?|medic\w+|inhaler|treatment|therapy|diseases?|diagnos\w+|dx|histolog\w+|hospital|site|ward"
    r"|cent(er|re)|clinic|scanner|kernel|model|protocol|class|group|category|type|stage|job|work|occupation|mine|icd\d*"
    r"|cohort|country|region|city|ethnic\w*|race|gene|tnm|\w+(osis|itis|oma|pathy|emia)|cancer|lung|pulmonary)\b",
    "region": r"^(region|roi|label|structure|nodule|lesion)( (id|no|nr|number))?$",
    "date": r"(?<!up to )\b(date|datum|fecha|timestamp|datetime)\b|date$|日期",
    "scan date": r"scan|\bct\b|imaging",
    "visit": r"visit|pft|spiro|exam|study|test|untersuch|检查|^date$|^datum$",
    "other day": r"death|died|follow|diag|surg|operat|recur|relaps|progress|死亡|随访"
    r"|\b(last|end|rec ?date|start|onset|quit)\b",
    "demographic": r"^(clin )?(age|alter|sex|gender|male|female|height|年龄|性别|身高)( (years|yrs?|y|cm|m))?$",
    "follow-up": rf"surv(ival|time|\b)|follow(ed)? ?up|"
    r"^(fu|os|pfs|dfs|rfs|efs|tte|lenfol|stime)$|überleben|生存|随访"
    rf"|\b(fu|rec|os|pfs|dfs|rfs|efs|event|death) ?{_UNITS}\b"
    rf"|{_UNITS} (fu|os|pfs|dfs|rfs|(to|until) (event|death|rec\w*|relapse|progression|last|cens\w*))\b"
    r"|\b(age|year) (at |of )?(last|death|end|exit|censor\w*|event)\b",
    "time": rf"^(t|time ?\d?|start|stop|(diff |obs )?(?!y){_UNITS})$",
    "duration": rf"\b{_UNITS}\b|(time|days|months)$|时间",
    "exposure": r"smok|pack|\bage\b|expos|dust|fume|educ|school|work|quit|since",
    "other event": r"cens|death|dead|died|alive|progress|relaps|recur|死亡",
    "no event": r"cens|alive|living|surviv|free|存活",
    "event": r"death|dead|died|mortal|event|status|cens|surviv|alive|relaps|recur|progress|observed|死亡"
    r"|^(os|pfs|dfs|[cde])$",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}
SURE_IDS = ("case id", "id", "patient id")
IDS = (*SURE_IDS, "scan id", "person")  # the likeliest to name a row comes first


@lru_cache(maxsize=2**15)
def _words(heading: str) -> str:
    """`PatientBirthDate` is `patient birth date`."""
    return " ".join(re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))))


def says(heading: str, *kinds: str) -> str:
    """The first of `kinds` that the heading suggests, or ""."""
    words = _words(heading)
    return next((kind for kind in kinds if _PATTERNS[kind].search(words)), "")
