//! The other end of an accepted socket, and its TLS handshake: whom it names, or why it failed.

use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, io};

use itertools::Itertools;
use rustls::pki_types::CertificateDer;
use rustls::server::Acceptor;
use rustls::{AlertDescription as Alert, CertificateError as Fault, Error};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;
use tokio_util::either::Either;

use super::Certificates;
use crate::base::limits::HANDSHAKE_TIME_MAX;
use crate::net::connections::{Protocol, Slot, Socket};
use crate::store::access::refusals::{Cause, Refusal, Refusals};
use crate::store::access::{Certificate, Kind, Principal, Rights};

/// An accepted socket, bare or under TLS, a WebSocket, or both.
pub type Stream = Either<Socket, Box<dyn Layered>>;

pub trait Layered: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Layered for S {}

/// What a request knows of its connection.
#[derive(Clone)]
pub struct Peer {
    pub slot: Arc<Slot>,
    address: SocketAddr,
    /// The address that it has connected to.
    gateway_address: Option<SocketAddr>,
    certificate: Option<Certificate>,
    refusals: Arc<Refusals>,
}

impl Peer {
    pub fn new(socket: &Socket, address: SocketAddr, refusals: &Arc<Refusals>) -> Self {
        Self {
            slot: socket.slot.clone(),
            address: SocketAddr::new(address.ip().to_canonical(), address.port()),
            gateway_address: socket.local_address(),
            certificate: None,
            refusals: refusals.clone(),
        }
    }

    pub fn ip(&self) -> std::net::IpAddr {
        self.address.ip()
    }

    pub fn certificate(&self) -> Option<&Certificate> {
        self.certificate.as_ref()
    }

    pub fn forget_certificate(&mut self) {
        self.certificate = None;
    }

    /// The address that it has connected to, if it is on this machine.
    pub fn local_listener(&self) -> Option<SocketAddr> {
        let own = self.address.ip();
        self.gateway_address.filter(|ours| own.is_loopback() || own == ours.ip().to_canonical())
    }

    /// Counts and logs that it was not let in. `detail` must hold no secret.
    pub fn note_refusal(&self, refusal: Refusal, detail: Option<&str>) {
        let protocol = match self.slot.protocol() {
            Protocol::Mqtt => "mqtt",
            Protocol::Http => "http",
        };
        self.refusals.note(protocol, self.address, refusal, detail);
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(formatter)
    }
}

pub async fn handshake(
    socket: Socket,
    mut peer: Peer,
    certificates: Arc<Certificates>,
) -> io::Result<(Stream, Peer)> {
    let loaded = certificates.current();
    let mut has_begun = false;
    let accept = async {
        let hello = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
        has_begun = true;
        hello.into_stream(loaded.config.clone()).await
    };
    let outcome = timeout(HANDSHAKE_TIME_MAX, accept).await.unwrap_or_else(|late| Err(late.into()));
    let stream = outcome.inspect_err(|error| {
        let fault = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>());
        // A monitor that only opens the port has not asked to be let in.
        if has_begun || fault.is_some() {
            peer.note_refusal(refusal(fault), Some(&error.to_string()));
        }
    })?;
    if let Some(shown) = stream.get_ref().1.peer_certificates().and_then(<[_]>::first) {
        let certificate = device_of(shown).map_or(Certificate::Nameless, |device| {
            Certificate::Device(Arc::new(Principal {
                id: format!("certificate:{device}"),
                rights: Rights::new(Kind::Device, device),
                revoked: loaded.trust.child_token(),
            }))
        });
        peer.certificate = Some(certificate);
    }
    Ok((Either::Right(Box::new(stream)), peer))
}

fn refusal(fault: Option<&Error>) -> Refusal {
    let words = match fault {
        Some(Error::InvalidCertificate(fault)) => {
            return Refusal(Cause::Certificate, certificate_fault(fault));
        }
        Some(Error::AlertReceived(
            Alert::UnknownCA
            | Alert::BadCertificate
            | Alert::CertificateUnknown
            | Alert::CertificateExpired
            | Alert::DecryptError,
        )) => "it does not trust the gateway's certificate; check its CA, host name and clock",
        Some(Error::AlertReceived(_)) | None => {
            "it gave up in the TLS handshake, as one does that distrusts the gateway's certificate"
        }
        Some(Error::InvalidMessage(_)) => "it does not speak TLS, which this port needs",
        Some(Error::PeerIncompatible(_)) => "it has no TLS version or cipher that the gateway has",
        Some(_) => "its TLS handshake failed",
    };
    Refusal(Cause::Tls, words)
}

fn certificate_fault(fault: &Fault) -> &'static str {
    match fault {
        Fault::Expired | Fault::ExpiredContext { .. } => "its certificate has expired",
        Fault::NotValidYet | Fault::NotValidYetContext { .. } => "its certificate is not valid yet",
        Fault::Revoked => "its certificate has been revoked",
        Fault::UnknownIssuer | Fault::BadSignature => {
            "its certificate is not from an authority in tls_client_ca"
        }
        _ => "its certificate cannot be used to log in",
    }
}

/// The subject's common name, if it has just one and that is a device id.
fn device_of(certificate: &CertificateDer<'_>) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let name = certificate.subject().iter_common_name().exactly_one().ok()?.as_str().ok()?;
    saltline_sdk::check_device_id(name).is_ok().then(|| name.into())
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, KeyPair};

    use super::*;

    #[test]
    fn a_certificate_names_a_device_only_with_one_common_name() {
        let device = |names: &[(DnType, DnValue)]| {
            let mut params = CertificateParams::default();
            params.distinguished_name = DistinguishedName::new();
            for (kind, name) in names.iter().cloned() {
                params.distinguished_name.push(kind, name);
            }
            device_of(params.self_signed(&KeyPair::generate().unwrap()).unwrap().der())
        };
        let common = |name: &str| (DnType::CommonName, DnValue::from(name));
        let plant = (DnType::OrganizationName, DnValue::from("plant"));
        let printable = (DnType::CommonName, DnValue::PrintableString("a-1".try_into().unwrap()));
        let second = (DnType::CustomDnType(vec![2, 5, 4, 3]), DnValue::from("b"));
        assert_eq!(device(&[plant.clone(), common("温度/1")]).unwrap(), "温度/1");
        assert_eq!(device(&[printable]).unwrap(), "a-1");
        assert_eq!(device(&[plant]), None);
        assert_eq!(device(&[common("a"), second]), None);
        assert_eq!(device(&[common("..")]), None);
    }
}
