"""The printed words that show what a passage is. Packs travel, so some are in other languages than English."""

import re

from edgecap_runtime.language.en.print_questions import DIETS


def words(alternatives: str) -> re.Pattern[str]:
    """Any of these as whole words, in either case. A space may be missing, as it often is after OCR."""
    pattern = "|".join(each.strip() for each in alternatives.split(";")).replace(" ", r"\s*")
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})(?:(?![^\W\d_])|(?-i:(?<=[a-z])(?=[A-Z])))", re.IGNORECASE)


# Words that change the meaning of those around them.
QUALIFIER = words(
    r"""no; not; non; never; nor; none; cannot; \w+n\Wt; without; free; may; might; traces?; unless; except; only;
    if; until; avoid; unsuitable; instead; less; reduced; low; imitation; substitute; alternative; style"""
)
CLAIM = words(f"free; suitable; safe; contains?; {'; '.join(DIETS)}; gluten; nuts?; peanuts?; dairy; lactose; sugars?")
_JOINING = "for; of; with; without; from; to; in; and; or; than"
ENDS_UNFINISHED = re.compile(words(f"{_JOINING}; an?; the; contains?; is; are").pattern + r"\s*$|[&,]$", re.IGNORECASE)
STARTS_UNFINISHED = words(rf"{_JOINING}; flavou?r(?:ed)?; diets?; &")

# Dates.
EXPIRES = words(
    r"""best (?:if used )?(?:before|by)(?: end)?(?: of)?(?: date)?; bes\w bef\w*; use (?:by|before)(?: date)?;
    use or freeze by; (?:sell|enjoy|consume|eat|freeze) (?:by|before); e[xk]p(?:iry|ires?|iration|ired|d)?(?: date)?;
    b\.?b\.?[ed]?; (?:valid|good|fresh) (?:until|till?|thru|through|to); display until; mhd; haltbar(?: bis)?;
    verwendbar bis; zu verbrauchen bis; [àa] consommer(?: de pr\w+)? (?:avant|jusqu\Wau)(?: le| fin)?; dlc; dluo; ddm;
    meilleur avant; cad(?:ucidad)?; consumir(?: pref\w+)? antes del?; vence; venc; val(?:idade)?; scad(?:enza)?; entro;
    t\.?h\.?t; s\.?k\.?t; tett; b[äa]st f[öo]re; 賞味期限; 消費期限; 有效[期日]期?至?; 保[质質]期至; 到期日"""
)
MADE = words(
    r"""prod(?:uction|uced)?(?: date| on)?; pro(?=\W*\d|:); prd; mf[gd]\.?(?: date| dt)?; manuf\w*(?: date| on)?;
    made on; date of (?:manuf\w+|production|packing|issue); pack(?:ed|ing|aged)?(?: date| on);
    packed; pkd; pkg; dom; fab;
    (?:baked|bottled|roasted|filled|dispensed|opened|issued|printed)(?: on)?; valid from; [üu]\.?t; hergestellt(?: am)?;
    生[产產]日期; [製制]造(?:年月)?日期?"""
)
NAMES_A_MAKER = re.compile(r"(?i)\W*(?:by|in|for|with|from|at|under|of)\b")  # after a word for "made"
EXPIRES_LETTER = re.compile(r"(?<![\w.])E ?[:.]? ?$")  # just before a date, as in "P 01/26 E 01/28"
MADE_LETTER = re.compile(r"(?<![\w.])[PMF] ?[:.]? ?$")
DUE = words("due(?: date| by| on)?; pay(?:able|ment)? (?:by|before); deadline")
DATED = words("dated?; dt")
ELSEWHERE = words(
    r"(?:see|on|refer to) (?:the )?(?:lid|cap|base|bottom|top|side|neck|back|front|end|seal|crimp|pack\w*)"
)

# Amounts.
CURRENCY = r"(?:[A-Z]{0,2}\$|[£€¥₹₩₺₱]|(?<![A-Za-z])(?:RM|Rs\.?|Rp|kr|CHF|USD|EUR|GBP|MYR|INR|SEK|AED|TL|zł)(?![a-z]))"
FINAL_TOTAL = words(
    """grand total; (?:total|amount|amt|balance|payment) (?:due|payable|to pay|owing|owed); to pay; please pay;
    nett? (?:total|amount|amt); rounded total; total (?:rounded|after (?:adj|round)\\w*); zu zahlen; [àa] payer"""
)
TOTAL = words(
    r"""t[o0]ta[l1i](?:e|s|sales|amount|amt|incl?)?; ttl; summe; gesamt\w*; totaal; toplam; jumlah; att betala;
    new balance; 合[計计]"""
)
SUBTOTAL = words(r"sub\W?tota[l1]; zwischensumme; sous\W?total")
NOT_THE_TOTAL = words(
    r"""sub\W?tota[l1]; ex(?:cl\w*)?; before; qty; quantity; items?; savings?; saved; discounts?; disc; points?;
    total (?:gst|vat|tax|tva|mwst|cash|change|ht); (?:gst|vat|tax) (?:total|amount|payable); included in; supplies;
    total (?:includes|\d+%); tender\w*; previous; minimum; fat; sugars?; carbohydrates?; weight"""
)
ROUNDED = words(r"round\w*")
PAID = words("cash; tender\\w*; paid; payment; received; visa; master\\w*; card; debit; credit; bar; gegeben; tunai")
CHANGE = words("change; r[üu]ckgeld; rendu; cambio; baki")
TAX_SUMMARY = words("(?:gst|vat|tax) (?:summary|analysis|breakdown)")
PRICE = words("price; mrp; rrp; cost; now; amount")

# Banknotes.
DENOMINATIONS = 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000, 50000, 100000
CURRENCY_NAMES = {  # by what a note has on it, with a singular and a plural
    r"(?<![a-z])e[uvy][rp][oΩ](?![a-z])|ECB.{0,6}EZB": ("euro", "euros"),
    "rupee|bank ?of ?india": ("rupee", "rupees"),
    "kronor|riksbank": ("krona", "kronor"),
    "kroner": ("krone", "kroner"),
    "dollar|federal ?reserve": ("dollar", "dollars"),
    "pounds|sterling|bank ?of ?(?:england|scotland)": ("pound", "pounds"),
    "pesos": ("peso", "pesos"),
    "francs|franken": ("franc", "francs"),
    "ringgit": ("ringgit", "ringgit"),
    "rupiah": ("rupiah", "rupiah"),
    "lirasi": ("lira", "lira"),
    "reais": ("real", "reais"),
    "dirhams": ("dirham", "dirhams"),
    "naira": ("naira", "naira"),
}
ISSUER = re.compile(r"(?i)ECB.{0,6}EZB|riksbank|(?:reserve|central) ?bank|federal ?reserve|legal ?tender|the ?bearer")
# Each needs its currency after it, since "FIVE" may be the start of "FIVE HUNDRED".
VALUES_IN_WORDS = {
    "(?:two|tv[åa]) ?(?:thousand|tusen)": 2000,
    "(?:one|ett?) ?(?:thousand|tusen)": 1000,
    "(?:five|fem) ?hund(?:red|ra)": 500,
    "(?:two|tv[åa]) ?hund(?:red|ra)": 200,
    "(?:one|ett) ?hund(?:red|ra)": 100,
    "fifty|f?emtio": 50,
    "twenty|t?jugo": 20,
    "ten": 10,
    "five": 5,
    "two": 2,
    "one": 1,
}
AFTER_VALUE = " ?(?:rupee|kron|dollar|pound)"
NOT_MONEY = words("specimen; copy; play money; prop; motion picture; voucher; coupon; gift; not legal tender")

# The sections of a label, by their headings.
INGREDIENTS = words(r"ingr[eé]d\w*; zutaten; composition; i[çc]indekiler")
ALLERGY = words(r"allerg\w+; contains?; suitable; unsuitable; facility; factory; premises; equipment; handles?; diets?")
DIRECTIONS = words(
    r"""directions?; dos(?:e|es|age|ing); how to (?:use|take); suggested use; recommended (?:use|intake); usage;
    instructions; posology"""
)
COOKING = words(
    r"""cooking; preparation; to (?:cook|prepare|make|heat|serve); heating; method; microwave; oven; hob; stove ?top;
    grill; air fry\w*"""
)
WARNINGS = words("warnings?; cautions?; precautions?; important; danger; attention; advice")
OTHER_HEADINGS = words(
    r"""nutrition\w*; typical values; storage; (?:manufactured|distributed|marketed|imported|packed) (?:by|for);
    recycl\w+; net (?:wt|weight); customer (?:care|services?); questions"""
)
_ANY_HEADING = "|".join(each.pattern for each in (INGREDIENTS, DIRECTIONS, COOKING, WARNINGS, OTHER_HEADINGS))
# It starts with a capital, and is short or has a colon. In "Oven cook from frozen" the same word is no heading.
HEADING = re.compile(
    rf"(?=[A-Z])(?i:(?:(?:in)?active |other |allergy |cooking )?(?:{_ANY_HEADING}))"
    rf"(?:[\w &/]{{0,24}}:|(?= [A-Z0-9(])|$)"
)
FULL_STOP = re.compile(
    r"(?i:(?<!\bapprox)(?<!\bmax)(?<!\bmin)(?<!\bno)(?<!\b[dm]r)(?<!\bmrs)(?<!\bst)(?<!\b[a-z]))[.!?] (?=[A-Z0-9*(])"
)
MEDICINE = words(r"tablets?; capsules?; pills?; dos(?:e|es|age); medic\w+; drops; puffs?; take; \d+ ?(?:mg|ml)")
DOSING = words(
    r"""take[ns]?; swallow\w*; chew\w*; apply; inhale; inject; dissolve; give; daily; a day; every; hours?; bedtime;
    morning; night; meals?; adults?; child\w*; elderly; exceed; max\w*; doctor; pharmacist; pregnan\w+; overdose"""
)
DOSE_VERBS = words(
    r"""take; swallow; chew; apply; inhale; inject; dissolve; (?:once|twice|times) (?:a|per) day; daily;
    (?:one|two|three|four|half) (?:each|every|at|in the) (?:day|morning|evening|night|bedtime)"""
)
COOKING_VERBS = words(
    r"""(?:pre|re)?heat\w*; cook\w*; bake; boil\w*; simmer; stir; pierce; fry; defrost; thaw; stand; drain; minutes?;
    mins?; frozen; piping"""
)

# Letters, cards and covers.
SENDER = words(
    r"""from(?=\s*:)|^from; sender; return (?:address|to); if undeliver\w+\W+(?:please )?return to;
    love(?: from)?(?=,|$); love from; yours (?:sincerely|faithfully|truly); sincerely;
    (?:kind|best|warm) (?:regards|wishes); regards"""
)
RECIPIENT = words(r"(?:to|for)(?=\s*:); (?:ship|deliver|bill|sold) to; attn; recipient; addressee; patient; ^dear")
TITLED_NAME = re.compile(r"^(?:Mr|Mrs|Ms|Miss|Mx|Dr|Prof|MR|MRS|MS|MISS|DR)\b\.? ?[A-Z]")
ORGANISATION = words(
    r"""ltd; limited; inc; llc; plc; gmbh; bhd; corp\w*; company; bank; council; hospital; clinic; surgery; university;
    college; school; department; ministry; office; insurance; society; services?; energy; trust; agency"""
)
STREET = re.compile(
    r"(?i)\d.*\b(?:street|st|road|rd|avenue|ave|lane|drive|close|way|blvd|court|place|square)\b"
    r"|p\.? ?o\.? box|\bjalan\b"
)
POSTCODE = re.compile(r"\b(?:[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{5}(?:-\d{4})?)\b")
AUTHOR = words("^by; (?:written|edited|novel) by; author")
TELEPHONE = words(
    r"te[l1]\w*; (?:free)?phone; ph; call\w*; mobile; mob; cell; helpline; hotline; whatsapps?; contact; t"
)
FAX = words("fax; f")
FLAVOUR = words(r"flavou?r(?:ed)?; scent(?:ed)?; fragrance; taste; saveur; sabor")
FLAVOURS = words(
    r"""(?:straw|rasp|blue|black|cran)?berr(?:y|ies); (?:black|red) ?currant; (?:pine)?apple; apricot; banana; cherry;
    coconut; grape(?:fruit)?; lemon(?:ade)?; lime; mango; (?:water)?melon; orange; passion ?fruit; peach; pear; plum;
    pomegranate; citrus; tropical; vanilla; chocolate; cocoa; caramel; toffee; fudge; mocha; hazelnut; almond; peanut;
    pistachio; honey; maple; cinnamon; ginger; (?:pepper|spear)?mint; menthol; chamomile; camomile; jasmine; lavender;
    rose; aloe; eucalyptus; earl grey; chai; cola; original; plain; unscented; (?:dark|medium|light|french) roast;
    breakfast blend; salted; vinegar; cheese; cheddar; onion; garlic; barbe[cq]ue; bbq; ranch; sour cream; chill?i;
    paprika; curry; teriyaki; mustard; tomato; basil; mushroom; vegetable; chicken; beef; bacon; turkey; ham; pepperoni;
    salmon; tuna; prawn; shrimp"""
)
NET_CONTENTS = words(r"net\w*(?: wt| weight| contents?)?; size; contents; volume; weight")
