"""Keys that their issuer's format gives away, wherever they stand."""

import re
from collections.abc import Iterator
from functools import cache

from toolveil.categories import SECRET
from toolveil.detect.rules.clearing import Match
from toolveil.detect.rules.signs import Signs

# A letter or digit, a hexadecimal digit, a character that is safe in a URL, and one of base64.
_CLASSES = {"<A>": r"[A-Za-z\d]", "<H>": r"[\da-fA-F]", "<U>": r"[\w-]", "<B>": r"[\w+/=-]"}
# A length is open-ended where the prefix is evidence enough. Both `re` and RE2 read these, so nothing looks around.
FORMATS = {
    "1Password": r"A3-[A-Z\d]{6}(?:-[A-Z\d]{5,11}){4,5}|ops_eyJ<B>{40,}",
    "Adobe": r"p8e-<U>{32}",
    "age": r"AGE-SECRET-KEY-1[A-Z\d]{58}",
    "Airtable": r"pat<A>{14}\.<H>{64}",
    "Alibaba": r"LTAI<A>{17,21}",
    "Anthropic": r"sk-ant-<U>{20,}",
    "Apify": r"apify_api_<A>{30,}",
    "Artifactory": r"AKCp<A>{60,}|cmVmd<A>{55,}",
    "Atlassian": r"AT[AC]TT3<B>{100,}|ATBB<A>{32}",
    "Authress": r"(?:sc|ext|scauth|authress)_<A>{5,30}\.<A>{4,6}\.acc[_-]<U>{10,32}\.<B>{30,}",
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z\d])[A-Z\d]{16}|ABSK<B>{100,}|bedrock-api-key-<B>{28,}",
    "Azure": r"[\w~.]{3}\dQ~[\w~.-]{31,34}",
    "Brevo": r"x(?:key|smtp)sib-<H>{64}-<A>{16}",
    "Buildkite": r"bkua_<H>{40}",
    "CircleCI": r"CCIP(?:AT|RJ)_\w{40,}",
    "ClickHouse": r"4b1d<A>{38}",
    "Clojars": r"(?:CLOJARS|clojars)_<A>{60}",
    "Cloudflare": r"v1\.0-<H>{24}-<H>{100,}",
    "Contentful": r"CFPAT-<U>{40,}",
    "Databricks": r"dapi<H>{32}(?:-\d)?",
    "Defined Networking": r"dnkey-<B>{60,}",
    "DigitalOcean": r"do[opr]_v1_<H>{64}",
    "Discord": r"[MNO]<U>{22,27}\.<U>{6,7}\.<U>{27,38}",
    "Docker": r"dckr_[op]at_<U>{24,}",
    "Doppler": r"dp\.(?:pt|ct|sa|scim|audit|st(?:\.<U>{2,35})?)\.<A>{40,}",
    "Dropbox": r"sl\.(?:u\.)?<B>{130,}",
    "Duffel": r"duffel_(?:live|test)_<B>{40,}",
    "Dynatrace": r"dt0[cs]\d\d\.<A>{8,24}\.<A>{64}",
    "EasyPost": r"EZ[AT]K<A>{54}",
    "Facebook": r"EAA[B-Z]<A>{90,}|\d{15,16}[|%]<U>{27,40}",
    "Figma": r"figd_<U>{36,}",
    "Flutterwave": r"FLW(?:SEC|PUB)K(?:_TEST)?-<A>{12,}(?:-X)?",
    "Fly.io": r"fo1_<U>{43}|fm(?:1[ar]|2)_<B>{100,}",
    "Frame.io": r"fio-u-<B>{60,}",
    "GitHub": r"gh[pousr]_\w{30,}|github_pat_\w{22,}",
    "GitLab": r"gl(?:pat|rt|dt|ptt|cbt|ffct|ft|imt|agent|oas|soat)-<U>{20,}(?:\.[a-z\d]{2}\.?[a-z\d]{7,9})?"
    r"|GR1348941<U>{20,}|_gitlab_session=<A>{32}",
    "Google": r"AIza<U>{30,}|ya29\.[\w.-]{20,}|GOCSPX-<U>{20,}|1//0<U>{40,}",
    "Grafana": r"eyJrIjoi<B>{60,}|glc_<B>{32,}|glsa_<A>{32}_<H>{8}",
    "Groq": r"gsk_<A>{40,}",
    "Harness": r"[ps]at\.<U>{22}\.<A>{24}\.<A>{20}",
    "HashiCorp": r"hv[sbr]\.<U>{24,}|s\.<A>{24}|<A>{14}\.atlasv1\.<B>{60,}",
    "Heroku": r"HRKU-<U>{36,}",
    "HubSpot": r"pat-(?:na|eu)\d-[\da-f-]{36}",
    "Hugging Face": r"(?:hf|api_org)_<A>{30,}",
    "Infracost": r"ico-<A>{32}",
    "Intra42": r"s-s4t2(?:ud|af)-<H>{64}",
    "JWT": r"eyJ<U>{8,}\.<U>{2,}\.[\w.-]*<U>",
    "LangSmith": r"lsv2_(?:pt|sk)_\w{32,}",
    "Linear": r"lin_(?:api|oauth)_<A>{40,}",
    "Lob": r"(?:live|test)_<H>{35}",
    "Mailchimp": r"<H>{32}-us\d\d?",
    "Mailgun": r"key-<H>{32}|<H>{32}-<H>{8}-<H>{8}",
    "Mapbox": r"sk\.eyJ<U>{40,}\.<U>{20,}",
    "MaxMind": r"<A>{6}_<A>{29}_mmk",
    "Netlify": r"nf[pcoub]_<A>{36,}",
    "New Relic": r"NR(?:AK|JS|II|IQ|AA|RA)-<U>{19,}",
    "Notion": r"(?:ntn|secret)_<A>{40,}",
    "npm": r"npm_<A>{36}",
    "NVIDIA": r"nvapi-<U>{60,}",
    "Octopus Deploy": r"API-[A-Z\d]{26,32}",
    "OpenAI": r"sk-<U>{20,}",
    "OpenShift": r"sha256~<U>{43}",
    "password hash": r"\$2[aby]\$\d\d\$[\w./]{53}|\$argon2i?d?\$[\w$=,+/]{30,}",
    "Perplexity": r"pplx-<A>{40,}",
    "Pinecone": r"pcsk_\w{50,}",
    "Plaid": r"access-(?:sandbox|development|production)-[\da-f-]{36}",
    "PlanetScale": r"pscale_(?:tkn|oauth|pw)_[\w=.-]{31,}[\w=-]",
    "PostHog": r"phx_<A>{40,}",
    "Postman": r"PMAK-<H>{24}-<H>{34}",
    "Prefect": r"pn[ub]_<A>{36}",
    "Pulumi": r"pul-<H>{40}",
    "PyPI": r"pypi-AgE<U>{40,}",
    "ReadMe": r"rdme_<A>{70}",
    "Replicate": r"r8_<A>{37}",
    "RubyGems": r"rubygems_<H>{48}",
    "Scalingo": r"tk-us-<U>{48}",
    "SendGrid": r"SG\.<U>{16,}\.<U>{16,}|SG\.[\w=.-]{66}",
    "Sentry": r"sntry[sua]_<B>{60,}",
    "SettleMint": r"sm_[aps]at_<A>{16}",
    "Shippo": r"shippo_(?:live|test)_<H>{40}",
    "Shopify": r"shp(?:at|ca|pa|ss)_<H>{32}",
    "Slack": r"(?:xoxe.)?x(?:ox[abeoprs]|app)-<U>{8,}",
    "Sonar": r"sq[uap]_<A>{40}",
    "Sourcegraph": r"sgp_(?:(?:<H>{16}|local)_)?<H>{40}",
    "Square": r"sq0(?:atp|csp)-<U>{22,}|EAAA<U>{22,60}",
    "Stripe": r"[sr]k_(?:live|test|prod)_\w{10,}|whsec_[\w+/=]{20,}",
    "Supabase": r"sbp_<H>{40}|sb_secret_<U>{20,}",
    "Tailscale": r"tskey-[a-z]{3,8}-<U>{30,}",
    "Tavily": r"tvly-<U>{30,}",
    "Telegram": r"(?:bot)?\d{5,16}:A<U>{34}",
    "Twilio": r"SK<H>{32}",
    "Typeform": r"tfp_[\w=.-]{40,}[\w=-]",
    "X": r"A{19,23}[B-Za-z\d][\w%+/=]{70,110}",
    "xAI": r"xai-<A>{40,}",
    "Yandex": r"AQVN<U>{35,38}|y[0-3]_<U>{55,}|t1\.[\w=-]{20,400}\.<U>{86}=*",
}
_ROWS = [(f"vendor-key:{name}", re.sub("<.>", lambda hole: _CLASSES[hole[0]], row)) for name, row in FORMATS.items()]
# `sk-learn-compatible-estimators` and `s.getElementsByClassNameNS` only begin like keys.
_WORDS = re.compile(r"s\.[A-Za-z]+|sk-(?:ssh|ecdsa)-.*|(?:[A-Z]?[a-z]{2,15}+(?![a-z])|[_.-])+")
_SIGNS = Signs(rf"(?:^|[^\w-])(?:{pattern})" for _, pattern in _ROWS)


@cache
def _format(index: int) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w-])(?:{_ROWS[index][1]})(?!\w)", re.ASCII)


def vendor_keys(text: str) -> Iterator[Match]:
    for index in _SIGNS.found_in(text):
        for key in _format(index).finditer(text):
            if not _WORDS.fullmatch(key[0]):
                yield *key.span(), SECRET, _ROWS[index][0]
