//! `saltline certificate`.

use std::fs::{self, File, Permissions};
use std::io::Write as _;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::pki_types::ServerName;

use crate::base::time;

const AUTHORITY_DAYS: u16 = 30 * 365;
const PRIVATE: u32 = 0o600;
const PUBLIC: u32 = 0o644;

#[derive(clap::Args)]
pub struct Args {
    /// Every host name and IP address by which clients reach the gateway
    #[arg(required = true, value_name = "NAME", value_parser = host)]
    names: Vec<String>,
    /// The folder for the files. An authority that is there already is used again
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    out: PathBuf,
    /// How long the gateway's certificate lasts. Apple's systems refuse a longer one than the default
    #[arg(long, default_value = "824", value_parser = clap::value_parser!(u16).range(1..=i64::from(AUTHORITY_DAYS)))]
    days: u16,
}

pub fn run(Args { mut names, out, days }: Args) -> anyhow::Result<()> {
    fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
    let [ca, ca_key, certificate, key] =
        ["ca.pem", "ca.key", "gateway.pem", "gateway.key"].map(|name| out.join(name));
    let read = |path: &Path| {
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let key_at = |path: &Path| -> anyhow::Result<KeyPair> {
        if !path.exists() {
            write(path, &KeyPair::generate()?.serialize_pem(), PRIVATE)?;
        }
        KeyPair::from_pem(&read(path)?).with_context(|| format!("{} holds no key", path.display()))
    };

    let is_new = !ca.exists();
    ensure!(
        !is_new || !certificate.exists(),
        "{} is from another authority; name another folder with --out",
        certificate.display()
    );
    ensure!(is_new || ca_key.exists(), "{} lacks its key {}", ca.display(), ca_key.display());
    let signer = key_at(&ca_key)?;
    if is_new {
        let mut params = params(
            Vec::new(),
            &format!("Saltline authority {:08x}", fastrand::u32(..)),
            AUTHORITY_DAYS,
        )?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        write(&ca, &params.self_signed(&signer)?.pem(), PUBLIC)?;
    }
    let text = read(&ca)?;
    let (_, pem) = x509_parser::pem::parse_x509_pem(text.as_bytes())
        .ok()
        .context("ca.pem holds no certificate")?;
    ensure!(
        pem.parse_x509()?.public_key().raw == signer.subject_public_key_info(),
        "{} is not the key of {}",
        ca_key.display(),
        ca.display()
    );
    let issuer = Issuer::from_ca_cert_pem(&text, signer)?;

    let common_name = names[0].clone();
    names.extend(["localhost", "127.0.0.1", "::1"].map(String::from));
    names.sort();
    names.dedup();
    let mut params = params(names.clone(), &common_name, days)?;
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    // Clients refuse a second certificate with the serial number of the first, which the key alone would give.
    params.serial_number = Some((fastrand::u64(..) >> 1).into());
    // The key stays, so that a renewal replaces one file, which a running gateway then reads.
    write(&certificate, &params.signed_by(&key_at(&key)?, &issuer)?.pem(), PUBLIC)?;

    let until = today() + i64::from(days).days();
    let [ca, ca_key, certificate, key] =
        [&ca, &ca_key, &certificate, &key].map(|path| path.display());
    Ok(writeln!(
        std::io::stdout(),
        "{} the authority {ca}. Give that file to every client, and keep {ca_key} secret.\n\
         Made {certificate} for {}. Run this again before {until} to renew it.\n\n  \
         saltline serve --mqtts 0.0.0.0:8883 --https 0.0.0.0:8443 --tls-cert {certificate} --tls-key {key}",
        if is_new { "Made" } else { "Used" },
        names.join(", "),
    )?)
}

fn today() -> Date {
    TimeZone::UTC.to_datetime(time::instant(time::now())).date()
}

fn params(names: Vec<String>, common_name: &str, days: u16) -> anyhow::Result<CertificateParams> {
    let (mut params, today) = (CertificateParams::new(names)?, today());
    let midnight =
        |day: Date| rcgen::date_time_ymd(day.year().into(), day.month() as u8, day.day() as u8);
    // From yesterday, for clocks that are behind.
    (params.not_before, params.not_after) =
        (midnight(today - 1.day()), midnight(today + i64::from(days).days()));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}

/// The file appears whole, or not at all.
fn write(path: &Path, text: &str, mode: u32) -> anyhow::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_valid = ServerName::try_from(text.strip_prefix("*.").unwrap_or(text)).is_ok();
    is_valid
        .then(|| text.to_lowercase())
        .ok_or("expected a host name or an IP address, without a scheme or a port")
}
