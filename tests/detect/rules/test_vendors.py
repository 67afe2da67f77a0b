"""Keys are drawn at random here, from each issuer's prefix, alphabet and length."""

import random
import re
import string

import pytest

from tests.detect.rules.marks import check, spans_in
from toolveil.detect.rules.vendors import FORMATS

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "c": string.ascii_uppercase + "234567",
    "d": string.digits,
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
}
# `{h32}` stands for 32 hexadecimal digits.
KEYS = dict(
    row.strip().rsplit(" ", 1)
    for row in """
    1Password A3-{c6}-{c11}-{c5}-{c5}-{c5}, Adobe p8e-{a32}, age AGE-SECRET-KEY-1{c58}, Airtable pat{a14}.{h64},
    Alibaba LTAI{a20}, Anthropic sk-ant-api03-{a93}AA, Apify apify_api_{a36}, Artifactory AKCp{a69},
    Atlassian ATATT3{a186}, Authress sc_{l12}.{l4}.acc_{l12}.{a64}, AWS AKIA{c16}, Azure {a3}8Q~{a34},
    Brevo xkeysib-{h64}-{a16}, Buildkite bkua_{h40}, CircleCI CCIPAT_{a22}_{h40}, ClickHouse 4b1d{a38},
    Clojars CLOJARS_{h60}, Cloudflare v1.0-{h24}-{h146}, Contentful CFPAT-{a43}, Databricks dapi{h32},
    Defined Networking dnkey-{c26}-{c52}, DigitalOcean dop_v1_{h64}, Discord M{a25}.{a6}.{a38}, Docker dckr_pat_{a27},
    Doppler dp.pt.{a43}, Dropbox sl.{a135}, Duffel duffel_live_{a43}, Dynatrace dt0c01.{c24}.{c64}, EasyPost EZAK{a54},
    Facebook EAAM{a120}, Figma figd_{a40}, Flutterwave FLWSECK_TEST-{h32}-X, Fly.io fo1_{a43}, Frame.io fio-u-{a64},
    GitHub ghp_{a36}, GitLab glpat-{a30}.01{l7}, Google AIza{a35}, Grafana glsa_{a32}_{h8}, Groq gsk_{a52},
    Harness pat.{a22}.{h24}.{a20}, HashiCorp {a14}.atlasv1.{a67}, Heroku HRKU-AA{a58},
    HubSpot pat-na1-{h8}-{h4}-{h4}-{h4}-{h12}, Hugging Face hf_{a34}, Infracost ico-{a32}, Intra42 s-s4t2ud-{h64},
    JWT eyJ{a20}.eyJ{a30}.{a43}, LangSmith lsv2_pt_{h32}_{h10}, Linear lin_api_{a40}, Lob live_{h35},
    Mailchimp {h32}-us12, Mailgun key-{h32}, Mapbox sk.eyJ{a60}.{a22}, MaxMind {a6}_{a29}_mmk, Netlify nfp_{a36},
    New Relic NRAK-{c27}, Notion ntn_{d11}{a35}, npm npm_{a36}, NVIDIA nvapi-{a64}, Octopus Deploy API-{c26},
    OpenAI sk-proj-{a58}, OpenShift sha256~{a43}, password hash $2b$12${a53}, Perplexity pplx-{a48},
    Pinecone pcsk_{a6}_{a63}, Plaid access-production-{h8}-{h4}-{h4}-{h4}-{h12}, PlanetScale pscale_pw_{a43},
    PostHog phx_{a47}, Postman PMAK-{h24}-{h34}, Prefect pnu_{a36}, Pulumi pul-{h40}, PyPI pypi-AgE{a80},
    ReadMe rdme_{l70}, Replicate r8_{a37}, RubyGems rubygems_{h48}, Scalingo tk-us-{a48}, SendGrid SG.{a22}.{a43},
    Sentry sntryu_{h64}, SettleMint sm_pat_{a16}, Shippo shippo_live_{h40}, Shopify shpat_{h32},
    Slack xoxb-{d12}-{d12}-{a24}, Sonar squ_{h40}, Sourcegraph sgp_{h16}_{h40}, Square sq0atp-{a22},
    Stripe sk_live_{a24}, Supabase sbp_{h40}, Tailscale tskey-auth-{a12}-{a32}, Tavily tvly-{a32},
    Telegram {d10}:AA{a33}, Twilio SK{h32}, Typeform tfp_{a59}, X AAAAAAAAAAAAAAAAAAAAAA{a90}, xAI xai-{a80},
    Yandex AQVN{a36}
    """.split(",")  # noqa: SIM905
)


def drawn(spelling, rng):
    return re.sub(r"\{(\w)(\d+)\}", lambda hole: "".join(rng.choices(ALPHABETS[hole[1]], k=int(hole[2]))), spelling)


@pytest.mark.parametrize("vendor", FORMATS)
def test_a_key_is_found_whole_and_named(vendor):
    rng = random.Random(vendor)
    for _ in range(20):
        key = drawn(KEYS[vendor], rng)
        for text in (key, f"use {key} for it", f'x("{key}")'):
            spans = [(span.text, span.rule) for span in spans_in({"value": text}) if not span.field.inside]
            assert spans == [(key, f"vendor-key:{vendor}")]


def test_a_private_key_is_found_whole():
    body = drawn("{a64}", random.Random(0))
    check("use «SECRET:-----BEGIN RSA PRIV" + f"ATE KEY-----\n{body}\n-----END RSA PRIV" + "ATE KEY-----» for it")


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "sk-learn-compatible-estimators",
            "sk_test_missing_arguments",
            "s.getElementsByClassNameNS",
            "hf_hub_download",
        ),
        *("{h40}", "4b1d{h36}", "4b1d{h60}", "sha256:{h64}", "pk_live_{a24}", "task-{a30}", "cus_{a14}"),
    ],
)
def test_names_hashes_and_ids_stay(spelling):
    check(drawn(spelling, random.Random(0)))
