//! Failures, sorted by what can be done about them.

use crate::{Address, proto};

/// Why an operation failed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The connection failed or the answer did not come in time. A write may have been applied.
    #[error("no answer from HBase at {server}: {cause}")]
    Unreachable {
        /// The server that was called.
        server: Address,
        /// What went wrong.
        cause: String,
    },
    /// The server threw an exception.
    #[error("HBase answered {class}: {message}")]
    Exception {
        /// The Java class, without its package.
        class: String,
        /// The exception's message, without the stack trace.
        message: String,
        /// What the class calls for.
        remedy: Remedy,
    },
    /// Nobody serves the region or acts as master at the moment.
    #[error("HBase has no server for {0} at the moment")]
    Unassigned(String),
    /// The table does not exist.
    #[error("HBase has no table {0}")]
    NoSuchTable(String),
    /// The cluster refused simple authentication.
    #[error("the HBase cluster at {0} is secured with Kerberos, and refuses simple authentication")]
    Secured(Address),
    /// The server's bytes break the protocol.
    #[error("the answer is not HBase RPC: {0}")]
    Protocol(String),
    /// The request was not sent, since HBase would refuse it.
    #[error("{0}")]
    Invalid(String),
}

/// What a failure calls for. The client does all of it by itself until its timeout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// Send it again at once.
    Resend,
    /// The server is busy: wait, then ask it again.
    BackOff,
    /// Wait, and look up again who serves the region or is master.
    Relocate,
    /// The server has forgotten the scanner: open another.
    Reopen,
    /// Trying again changes nothing.
    GiveUp,
}

impl Error {
    /// What this failure calls for.
    pub fn remedy(&self) -> Remedy {
        match self {
            Self::Unreachable { .. } | Self::Unassigned(_) | Self::Protocol(_) => Remedy::Relocate,
            Self::Exception { remedy, .. } => *remedy,
            Self::NoSuchTable(_) | Self::Secured(_) | Self::Invalid(_) => Remedy::GiveUp,
        }
    }

    /// Whether the server threw this Java class, named without its package.
    pub fn is_exception(&self, name: &str) -> bool {
        matches!(self, Self::Exception { class, .. } if class == name)
    }

    /// An exception that failed a whole call.
    pub(crate) fn of_call(exception: &proto::ExceptionResponse) -> Self {
        let otherwise = match exception {
            proto::ExceptionResponse { server_overloaded: true, .. } => Remedy::BackOff,
            proto::ExceptionResponse { do_not_retry: true, .. } => Remedy::GiveUp,
            _ => Remedy::Relocate,
        };
        Self::exception(&exception.class, &exception.stack_trace, otherwise)
    }

    /// An exception inside a Multi, which comes without retry flags.
    pub(crate) fn of_action(exception: &proto::NameBytesPair) -> Self {
        let [class, trace] =
            [&exception.name, &exception.value].map(|bytes| String::from_utf8_lossy(bytes));
        Self::exception(&class, &trace, Remedy::Relocate)
    }

    /// An exception that ends a connection before any call.
    pub(crate) fn of_refusal(server: &Address, exception: &proto::ExceptionResponse) -> Self {
        match Self::of_call(exception) {
            error if error.is_exception("AccessDeniedException") => Self::Secured(server.clone()),
            error => error,
        }
    }

    pub(crate) fn exception(full_class: &str, trace: &str, otherwise: Remedy) -> Self {
        let class = full_class.rsplit('.').next().unwrap_or_default();
        let message =
            trace.lines().next().unwrap_or_default().trim_start_matches(&format!("{full_class}: "));
        let remedy = match class {
            "RetryImmediatelyException" | "MultiActionResultTooLarge" => Remedy::Resend,
            "RegionTooBusyException"
            | "CallQueueTooBigException"
            | "CallDroppedException"
            | "RpcThrottlingException" => Remedy::BackOff,
            "UnknownScannerException"
            | "OutOfOrderScannerNextException"
            | "ScannerResetException"
            | "LeaseException" => Remedy::Reopen,
            "NotServingRegionException"
            | "RegionMovedException"
            | "RegionOpeningException"
            | "WrongRegionException"
            | "RegionServerStoppedException"
            | "RegionServerAbortedException"
            | "ServerNotRunningYetException"
            | "PleaseHoldException"
            | "MasterNotRunningException"
            | "MasterStoppedException" => Remedy::Relocate,
            // Only the text tells a row that went to the wrong region from a row that is bad.
            "FailedSanityCheckException" if message.contains("out of range") => Remedy::Relocate,
            "DoNotRetryIOException"
            | "FailedSanityCheckException"
            | "TableNotFoundException"
            | "TableNotEnabledException"
            | "NoSuchColumnFamilyException"
            | "AccessDeniedException"
            | "RowTooBigException"
            | "RequestTooBigException"
            | "QuotaExceededException"
            | "SpaceLimitingException" => Remedy::GiveUp,
            _ => otherwise,
        };
        Self::Exception { class: class.into(), message: message.into(), remedy }
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::Protocol(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thrown(class: &str, do_not_retry: bool) -> proto::ExceptionResponse {
        let class = format!("org.apache.hadoop.hbase.{class}");
        let stack_trace = format!("{class}: the cause\n\tat Somewhere.java");
        proto::ExceptionResponse { class, stack_trace, do_not_retry, server_overloaded: false }
    }

    #[test]
    fn the_class_outranks_the_retry_flag() {
        let remedy = |class, do_not_retry| Error::of_call(&thrown(class, do_not_retry)).remedy();
        assert_eq!(remedy("UnknownScannerException", true), Remedy::Reopen);
        assert_eq!(remedy("exceptions.MasterStoppedException", true), Remedy::Relocate);
        assert_eq!(remedy("RegionTooBusyException", false), Remedy::BackOff);
        assert_eq!(remedy("NeverSeenException", true), Remedy::GiveUp);
        assert_eq!(remedy("NeverSeenException", false), Remedy::Relocate);
    }

    #[test]
    fn denial_of_a_connection_names_kerberos_and_denial_of_a_call_does_not() {
        let denied = thrown("security.AccessDeniedException", true);
        let refusal = Error::of_refusal(&"master:16000".parse().unwrap(), &denied);
        assert!(refusal.to_string().contains("secured with Kerberos"), "{refusal}");
        assert_eq!(refusal.remedy(), Remedy::GiveUp);
        assert_eq!(
            Error::of_call(&denied).to_string(),
            "HBase answered AccessDeniedException: the cause"
        );
    }
}
