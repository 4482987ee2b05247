"""What makes package managers use the proxy."""

from harnessd.agent.sandbox import HOME, Extras
from harnessd.downloads.authority import Authority

_CERTIFICATE = "/.harnessd/downloads.pem"
_JAVA_STORE = "/.harnessd/downloads.p12"
_NO_PROXY = ("localhost", "127.0.0.1", "::1")
_NAME_A_CERTIFICATE = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"),
    *("CARGO_HTTP_CAINFO", "NODE_EXTRA_CA_CERTS", "DENO_CERT", "npm_config_cafile"),
)
# A request may wait for a person's answer. The proxy gives up on a silent server itself.
_WAIT_SECONDS = 24 * 3600
_PATIENCE = {
    **dict.fromkeys(("PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT", "CARGO_HTTP_TIMEOUT"), str(_WAIT_SECONDS)),
    **dict.fromkeys(("npm_config_fetch_timeout", "YARN_HTTP_TIMEOUT"), str(_WAIT_SECONDS * 1000)),
}
# These would be refused, or would ask for a host that the work does not need.
_NO_SIDE_REQUESTS = {
    "npm_config_audit": "false",
    "npm_config_update_notifier": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


def through_proxy(port: int, authority: Authority) -> Extras:
    url = f"http://127.0.0.1:{port}"
    proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(_NO_PROXY)}
    trust = f"-Djavax.net.ssl.trustStore={_JAVA_STORE} -Djavax.net.ssl.trustStoreType=PKCS12"
    java = " ".join(
        (trust, *(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={port}" for s in ("http", "https")))
    )
    java += " -Dhttp.nonProxyHosts=localhost"
    env = {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(_NAME_A_CERTIFICATE, _CERTIFICATE),
        **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), url),
        **dict.fromkeys(("MAVEN_OPTS", "GRADLE_OPTS"), java),
        "NODE_USE_ENV_PROXY": "1",
        **_PATIENCE,
        **_NO_SIDE_REQUESTS,
    }
    files = {
        _CERTIFICATE: authority.certificate,
        _JAVA_STORE: authority.java_store,
        f"{HOME}/.m2/settings.xml": _maven_settings(port).encode(),
    }
    return Extras(env, files)


def _maven_settings(port: int) -> str:
    """Maven reads no variable for its proxy."""
    proxies = "".join(
        f"<proxy><id>{scheme}</id><protocol>{scheme}</protocol><host>127.0.0.1</host><port>{port}</port>"
        "<nonProxyHosts>localhost|127.0.0.1</nonProxyHosts></proxy>"
        for scheme in ("http", "https")
    )
    return f"<settings><proxies>{proxies}</proxies></settings>\n"
