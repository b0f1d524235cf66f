"""Single sign-on, with tokens and key lists that PyJWT makes."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness import CHAT, MESSAGES, Script, Upstream, ask, eventually
from pages import blocks
from team import at_once, budget, key, switchyard

RSA, OTHER_RSA = (rsa.generate_private_key(65537, 2048) for _ in range(2))
SIGNERS = {f"{kind}{bits}": RSA for kind in ("RS", "PS") for bits in (256, 384, 512)} | {
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "ES384": ec.generate_private_key(ec.SECP384R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


def public(name, private, algorithm="RS256", **more):
    return jwt.get_algorithm_by_name(algorithm).to_jwk(private.public_key(), as_dict=True) | {"kid": name} | more


class Issuer(Upstream):
    def __init__(self):
        super().__init__()
        self.keys, self.headers, self.is_down = [public("one", RSA)], {}, False
        self.responder = self.respond

    def respond(self, seen):
        if self.is_down:
            return Script.json({}, 500)
        if seen.path == "/.well-known/openid-configuration":
            return Script.json({"issuer": self.url, "jwks_uri": f"{self.url}/certs"})
        return Script.json({"keys": self.keys}, headers=self.headers)

    def table(self, more=""):
        return f'[jwt]\nissuer = "{self.url}"\naudience = "gateway"\n{more}\n'

    def token(self, signer=RSA, algorithm="RS256", kid="one", **claims):
        claims = {"iss": self.url, "aud": "gateway", "sub": "ann", "exp": int(time.time()) + 3600} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, signer, algorithm, {"kid": kid} if kid else None)


@pytest.fixture
def issuer(team):
    return team.closing(Issuer())


def send(gateway, token, model="strong", fmt=CHAT, header="authorization", **more):
    shown = {header: f"Bearer {token}" if header == "authorization" else token}
    return gateway.post(fmt, ask(fmt, fmt, model=model, max_tokens=100), shown | more)


def test_each_user_has_the_limits_whichever_token_it_sends(team, issuer):
    gateway = team.start(issuer.table('routes = ["strong"]\n' + budget(0.45)))
    first, second, bob = issuer.token(), issuer.token(jti="2"), issuer.token(sub="bob")
    replies = [send(gateway, token) for token in (first, second, first, bob)]
    assert [reply.status_code for reply in replies] == [200, 200, 429, 200]
    assert "the key `jwt:ann`" in replies[2].text
    assert send(gateway, bob, "weak").status_code == 403
    assert gateway.http.get("/metrics", headers={"authorization": f"Bearer {bob}"}).status_code == 403
    assert gateway.post(CHAT, ask(CHAT, CHAT, model="strong")).status_code == 401
    assert len(issuer.seen) == 2


def test_what_a_user_spends_while_its_budget_is_lifted_counts_and_is_listed(team, issuer):
    root, token = key("root", "admin = true") + "[teams.search]\n", issuer.token(team="search")
    limited, lifted = (issuer.table(f'team_claim = "team"\n{more}') + root for more in (budget(0.45), ""))
    gateway = team.start(limited)
    assert send(gateway, token).status_code == 200
    for config, status in [(lifted, 200), (limited, 429)]:
        gateway.reload(team.config(config))
        assert send(gateway, token).status_code == status
    user, _ = gateway.get("root", "/v1/keys").json()["keys"]
    assert [user[field] for field in ("name", "source", "team", "left_usd")] == ["jwt:ann", "jwt", "search", 0.05]
    assert gateway.http.get("/v1/usage", headers={"x-api-key": token}).json()["key"]["spent_usd"] == 0.4


def test_the_manuals_example_loads(team):
    (path := team.folder / "routes.toml").write_text(team.config(blocks("keys.md", "toml")[0]))
    assert switchyard("check", "--config", path).returncode == 0


def test_no_token_reaches_a_provider_or_the_log(team, issuer):
    gateway, tokens = team.start(issuer.table()), [issuer.token(jti=str(n)) for n in range(3)]
    assert send(gateway, tokens[0], fmt=MESSAGES, header="x-api-key").status_code == 200
    assert send(gateway, tokens[1], "own").status_code == 401
    providers_own = issuer.token(OTHER_RSA, iss="the provider")
    assert send(gateway, providers_own, "own", **{"x-switchyard-key": tokens[1]}).status_code == 200
    assert team.upstream.seen[-1].headers["authorization"] == f"Bearer {providers_own}"
    send(gateway, tokens[2], "own", **{"x-switchyard-key": tokens[2]})
    gateway.stop()
    told = gateway.log + json.dumps([dict(seen.headers) for seen in team.upstream.seen])
    assert not any(token.split(".")[2] in told for token in tokens)


def test_every_algorithm_with_a_public_key_works(team, issuer):
    issuer.keys = [{"kty": "new"}, public("enc", RSA, use="enc", alg="RSA-OAEP")]
    issuer.keys += [public(name, signer, name, alg=name, use="sig") for name, signer in SIGNERS.items()]
    gateway = team.start(issuer.table(f'jwks_url = "{issuer.url}/keys"'))
    for name, signer in SIGNERS.items():
        assert send(gateway, issuer.token(signer, name, name)).status_code == 200, name
    assert send(gateway, issuer.token(kid=None, aud=["other", "gateway"])).status_code == 200
    assert [seen.path for seen in issuer.seen] == ["/keys"]
    for wrong in (issuer.token(RSA, "RS512", "RS256"), issuer.token(kid="enc")):
        assert send(gateway, wrong).status_code == 401


def test_a_wrong_token_is_refused_with_its_fault(team, issuer):
    gateway, now = team.start(issuer.table()), int(time.time())
    head, _, signature = issuer.token().split(".")
    for token, words in [
        (issuer.token(iss="https://other.example"), "not from the issuer"),
        (issuer.token(iss=None), "claim `iss`"),
        (issuer.token(aud="other"), "not for the audience `gateway`"),
        (issuer.token(aud=None), "claim `aud`"),
        (issuer.token(exp=now - 120), "has expired"),
        (issuer.token(exp=None), "claim `exp`"),
        (issuer.token(nbf=now + 3000), "not valid yet"),
        (issuer.token(sub=None), "must name its user"),
        (issuer.token(sub="a" * 201), "must name its user"),
        (issuer.token(OTHER_RSA), "wrong signature"),
        (".".join([head, issuer.token(sub="bob").split(".")[1], signature]), "wrong signature"),
        (issuer.token(issuer.keys[0]["n"], "HS256"), "signed with RSA"),
        (issuer.token(None, "none"), "signed with RSA"),
        (issuer.token(SIGNERS["ES256"], "ES256"), "not signed with a key that the issuer lists"),
    ]:
        reply = send(gateway, token)
        assert (reply.status_code, words in reply.text) == (401, True), (words, reply.text)
    assert not team.upstream.seen


def test_a_token_that_has_passed_still_expires(team, issuer):
    gateway = team.start(issuer.table())
    # Clocks may differ by 30 s. On a slow machine a token may be over before its first use.
    token = eventually(lambda: send(gateway, it := issuer.token(exp=int(time.time()) - 28)).status_code == 200 and it)
    eventually(lambda: "has expired" in send(gateway, token).text)


def test_the_team_is_one_that_the_config_has(team, issuer):
    teams = "[teams.search]\nrequests_per_minute = 2\n[teams.web]\n"
    gateway = team.start(issuer.table('user_claim = "email"\nteam_claim = "access.groups"') + teams)

    def status(email, groups, **claims):
        reply = send(gateway, issuer.token(email=email, access={"groups": groups}, **claims))
        return reply.headers.get("x-switchyard-refusal", reply.status_code)

    assert [status("a@example.com", "search"), status("b@example.com", ["staff", "web", "search"])] == [200, 200]
    assert [status("c@example.com", groups) for groups in (["search"], ["web"])] == ["team_requests", 200]
    assert {status("c@example.com", groups) for groups in ("sales", [], None)} == {"unknown_team"}
    assert status("c@example.com", "web", email_verified=False) == "invalid_token"


def test_signing_keys_rotate_without_a_restart(team, issuer):
    gateway, old, new = team.start(issuer.table()), issuer.token(), issuer.token(OTHER_RSA, kid="two")
    assert send(gateway, old).status_code == 200
    issuer.keys = [public("two", OTHER_RSA)]
    assert at_once(8, lambda _: send(gateway, new).status_code) == [200] * 8
    assert send(gateway, old).status_code == 401


def test_a_key_that_the_issuer_withdraws_stops_working(team, issuer):
    issuer.headers = {"cache-control": "public, max-age=1"}
    gateway, token = team.start(issuer.table()), issuer.token()
    assert send(gateway, token).status_code == 200
    issuer.keys = []
    eventually(lambda: send(gateway, token).status_code == 401)


def test_an_issuer_that_is_down_stops_only_what_needs_it(team, issuer):
    issuer.is_down = True
    gateway = team.start(issuer.table() + key("bob"))
    assert [send(gateway, issuer.token()).status_code, gateway.ask("bob").status_code] == [503, 200]
    eventually(lambda: "signing keys cannot be fetched" in gateway.log)
    issuer.is_down = False
    assert send(gateway, issuer.token()).status_code == 200
    issuer.is_down = True
    gateway.reload(team.config(issuer.table('routes = ["weak"]')))
    assert send(gateway, issuer.token(kid="two")).status_code == 401
    assert [send(gateway, issuer.token(), route).status_code for route in ("weak", "strong")] == [200, 403]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ('[jwt]\nissuer = "http://sso.example"\naudience = "a"', "must come from an `https://` URL"),
        ('[jwt]\nissuer = "https://sso.example"', "the key `audience` is missing"),
        ('[jwt]\nissuer = "https://sso.example"\naudience = "a"\nroutes = ["wek"]', "no route with the id `wek`"),
        ('[jwt]\nissuer = "https://sso.example"\naudience = "a"\n' + key('"jwt:ann"'), "starts with `jwt:`"),
    ],
)
def test_mistakes_are_named(team, more, words):
    (path := team.folder / "routes.toml").write_text(team.config(more))
    checked = switchyard("check", "--config", path)
    assert (checked.returncode, words in checked.stderr) == (1, True), checked.stderr
