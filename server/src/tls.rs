//! Turning the `tls-*` settings into rustls configurations.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use kermes::replication::Transport;
use kermes::settings::{Id, Settings};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{
    NoServerSessionStorage, ParsedCertificate, ServerSessionMemoryCache, WebPkiClientVerifier,
};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme,
    StreamOwned, SupportedProtocolVersion, version,
};

/// Reads the certificate files anew.
pub fn configuration(settings: &Settings) -> Result<Arc<ServerConfig>, String> {
    let (chain, key) =
        identity(settings, const { Id::of("tls-cert-file") }, const { Id::of("tls-key-file") })?;
    let provider = Arc::new(provider(settings)?);
    let mut configuration = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions(settings)?)
        .map_err(|error| format!("tls-protocols: {error}"))?
        .with_client_cert_verifier(client_verifier(settings, provider)?)
        .with_single_cert(chain, key)
        .map_err(|error| format!("tls-cert-file and tls-key-file: {error}"))?;
    configuration.ignore_client_order = settings.is_on(const { Id::of("tls-prefer-server-ciphers") });
    // The cache allocates its whole size at once.
    let sessions = settings.number(const { Id::of("tls-session-cache-size") }).clamp(256, 1 << 20);
    configuration.session_storage = if settings.is_on(const { Id::of("tls-session-caching") }) {
        ServerSessionMemoryCache::new(sessions as usize)
    } else {
        Arc::new(NoServerSessionStorage {})
    };
    Ok(Arc::new(configuration))
}

/// For connections to other servers. It reads the certificate files anew.
pub fn client_configuration(settings: &Settings) -> Result<Arc<ClientConfig>, String> {
    let (provider, roots) = (Arc::new(provider(settings)?), roots(settings)?);
    if roots.is_empty() {
        return Err("TLS to another server needs a certificate in tls-ca-cert-file or tls-ca-cert-dir".into());
    }
    let verifier = ChainVerifier { roots, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(settings)?)
        .map_err(|error| format!("tls-protocols: {error}"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let own = [
        const { (Id::of("tls-client-cert-file"), Id::of("tls-client-key-file")) },
        const { (Id::of("tls-cert-file"), Id::of("tls-key-file")) },
    ];
    let Some((certificate, key)) = own.into_iter().find(|&(certificate, _)| settings.is_on(certificate))
    else {
        return Ok(Arc::new(builder.with_no_client_auth()));
    };
    let (chain, key) = identity(settings, certificate, key)?;
    let name = certificate.setting().name;
    builder.with_client_auth_cert(chain, key).map(Arc::new).map_err(|error| format!("{name}: {error}"))
}

/// Begins TLS with the server `host` on a blocking connection.
pub fn secure(
    settings: &Settings,
    host: &str,
    plain: Box<dyn Transport>,
) -> Result<Box<dyn Transport>, String> {
    let name = ServerName::try_from(host.to_owned()).map_err(|error| format!("{host}: {error}"))?;
    let tls =
        ClientConnection::new(client_configuration(settings)?, name).map_err(|error| error.to_string())?;
    Ok(Box::new(StreamOwned::new(tls, plain)))
}

/// Trusts any server whose certificate the authority has signed, whatever its name, as Redis does: Sentinel and
/// clusters name servers by their addresses.
#[derive(Debug)]
struct ChainVerifier {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ChainVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let own = ParsedCertificate::try_from(own)?;
        verify_server_cert_signed_by_trust_anchor(&own, &self.roots, intermediates, now, self.algorithms.all)
            .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn identity(
    settings: &Settings,
    certificate: Id,
    key: Id,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), String> {
    let required = |id: Id| settings.path(id).ok_or_else(|| format!("TLS needs {}", id.setting().name));
    let (chain, key_file) = (certificates(&required(certificate)?)?, required(key)?);
    let key = PrivateKeyDer::from_pem_file(&key_file)
        .map_err(|error| format!("Failed to load private key: {}: {error}", key_file.display()))?;
    Ok((chain, key))
}

fn roots(settings: &Settings) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    if let Some(file) = settings.path(const { Id::of("tls-ca-cert-file") }) {
        roots.add_parsable_certificates(certificates(&file)?);
    }
    if let Some(folder) = settings.path(const { Id::of("tls-ca-cert-dir") }) {
        let entries = fs::read_dir(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        // Such a directory also holds files that are not certificates.
        roots.add_parsable_certificates(
            entries.flatten().flat_map(|entry| certificates(&entry.path())).flatten(),
        );
    }
    Ok(roots)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("Failed to load certificate: {}: {error}", path.display()))
}

/// `tls-ciphersuites` narrows the suites of TLS 1.3, which OpenSSL names `TLS_...` and rustls `TLS13_...`.
pub fn provider(settings: &Settings) -> Result<CryptoProvider, String> {
    // ring has no post-quantum key exchange, but it builds with nothing more than a C compiler.
    #[allow(deprecated)]
    let mut provider = ring::default_provider();
    let wanted = settings.text(const { Id::of("tls-ciphersuites") });
    if !wanted.is_empty() {
        let all = provider.cipher_suites.clone();
        provider.cipher_suites.retain(|suite| suite.tls13().is_none());
        for name in String::from_utf8_lossy(&wanted).split(':') {
            let own_name = name.replacen("TLS_", "TLS13_", 1);
            let suite = all.iter().find(|suite| suite.suite().as_str() == Some(&own_name));
            provider
                .cipher_suites
                .push(*suite.ok_or_else(|| format!("tls-ciphersuites: {name} is not supported"))?);
        }
    }
    Ok(provider)
}

fn versions(settings: &Settings) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let names = settings.words(const { Id::of("tls-protocols") });
    if names.is_empty() {
        return Ok(rustls::ALL_VERSIONS.into());
    }
    let version = |name: &String| match &name.to_ascii_lowercase()[..] {
        "tlsv1.2" => Ok(&version::TLS12),
        "tlsv1.3" => Ok(&version::TLS13),
        _ => Err(format!("tls-protocols: {name} is not supported; use TLSv1.2 or TLSv1.3")),
    };
    names.iter().map(version).collect()
}

fn client_verifier(
    settings: &Settings,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, String> {
    let policy = settings.text(const { Id::of("tls-auth-clients") });
    if policy == b"no" {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let mut verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots(settings)?), provider);
    if policy == b"optional" {
        verifier = verifier.allow_unauthenticated();
    }
    verifier
        .build()
        .map_err(|_| "tls-auth-clients needs a certificate in tls-ca-cert-file or tls-ca-cert-dir".into())
}
