"""The test broker's certificates, users and authoriser."""

import subprocess
from pathlib import Path

PASSWORD = "s3cret-for-tests"
TRUSTED_USER, LIMITED_USER = "trusted", "limited"
"""The first may do anything. The second, who logs in with PLAIN, has only what ACLs grant."""
_SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
MECHANISMS = ("PLAIN", *_SCRAM)
SCRAM_ARGUMENTS = [f"--add-scram={m}=[name={TRUSTED_USER},password={PASSWORD}]" for m in _SCRAM]


def _make_certificate(folder: Path, name: str, *options: str) -> None:
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-subj", f"/CN={name}"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    subprocess.run([*request, *files, *options], cwd=folder, check=True, capture_output=True)


def broker_settings(folder: Path) -> dict[str, object]:
    """Also writes `broker.pem`, `client.pem`, and `client.key` locked with the password."""
    _make_certificate(folder, "broker", "-nodes", "-addext", "subjectAltName=IP:127.0.0.1")
    _make_certificate(folder, "client", "-passout", f"pass:{PASSWORD}")
    keystore = folder / "keystore.pem"
    keystore.write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())
    package, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    users = f'user_{TRUSTED_USER}="{PASSWORD}" user_{LIMITED_USER}="{PASSWORD}"'
    modules = dict.fromkeys(_SCRAM, "scram.ScramLoginModule required")
    modules["PLAIN"] = f"plain.PlainLoginModule required {users}"
    # The broker's own validator, which takes unsigned tokens.
    modules["OAUTHBEARER"] = (
        "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=broker"
    )
    return {
        "sasl.enabled.mechanisms": ",".join(modules),
        **{f"{listener}.{m.lower()}.sasl.jaas.config": f"{package}.{modules[m]};" for m in modules},
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "client.pem",
        "ssl.client.auth": "required",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:ANONYMOUS;User:{TRUSTED_USER};User:CN=client",
    }
