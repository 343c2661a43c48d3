//! Turning the `tls-*` settings into a rustls configuration.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use kermes::settings::{Id, Settings};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, ServerSessionMemoryCache, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion, version};

/// Reads the certificate files anew.
pub fn configuration(settings: &Settings) -> Result<Arc<ServerConfig>, String> {
    let required = |id: Id| settings.path(id).ok_or_else(|| format!("TLS needs {}", id.setting().name));
    let chain = certificates(&required(const { Id::of("tls-cert-file") })?)?;
    let key_file = required(const { Id::of("tls-key-file") })?;
    let key = PrivateKeyDer::from_pem_file(&key_file)
        .map_err(|error| format!("Failed to load private key: {}: {error}", key_file.display()))?;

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

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("Failed to load certificate: {}: {error}", path.display()))
}

/// `tls-ciphersuites` narrows the suites of TLS 1.3, which OpenSSL names `TLS_...` and rustls `TLS13_...`.
fn provider(settings: &Settings) -> Result<CryptoProvider, String> {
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
    let mut verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider);
    if policy == b"optional" {
        verifier = verifier.allow_unauthenticated();
    }
    verifier
        .build()
        .map_err(|_| "tls-auth-clients needs a certificate in tls-ca-cert-file or tls-ca-cert-dir".into())
}
