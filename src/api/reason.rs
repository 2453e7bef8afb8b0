use strum::{Display, EnumMessage, EnumString, IntoStaticStr, VariantArray};

/// Which of the three kstatus conditions is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
pub enum State {
    Ready,
    Reconciling,
    Stalled,
}

/// Why an object is in its state. The doc comments become the reference of conditions.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumMessage, EnumString, IntoStaticStr, VariantArray,
)]
pub enum Reason {
    /// Azure has finished applying this generation.
    Synced,
    /// `management: Observe`: the resource was read and nothing is written.
    Observed,
    /// `spec.suspend` or the Azure tag `aks-operator-suspend` stops all writes.
    Suspended,
    /// The cluster is stopped, so changes wait.
    Stopped,
    /// An operation that the operator began is running.
    Applying,
    /// Azure is running an operation that someone else began.
    AzureBusy,
    /// Something else has to happen first; the message says what.
    Waiting,
    /// The next step disrupts nodes and no change window is open; the message says until when.
    OutsideChangeWindow,
    /// As many clusters as `--max-concurrent-rolls` allows are rolling nodes.
    RollLimitReached,
    /// A write failed and will be repeated; the message holds Azure's error.
    Retrying,
    /// Azure could not be reached, or answered with a server error.
    AzureUnavailable,
    /// Azure's request allowance is used up for the moment.
    Throttled,
    /// The plan needs the annotation `aks-operator.io/approve`; the message holds the command.
    ApprovalRequired,
    /// The spec cannot be applied as it is; the message names the field.
    Invalid,
    /// A Secret or key that the spec refers to is missing or empty.
    SecretMissing,
    /// The AksCredential does not exist or cannot be used.
    CredentialMissing,
    /// The AksCredential does not allow this namespace or this Azure scope.
    CredentialNotAllowed,
    /// Entra ID gave no token for the AksCredential, or Azure did not accept it.
    AuthenticationFailed,
    /// Azure answered 403: a role assignment is missing, or a policy denies the request.
    Forbidden,
    /// Azure refused the request; the message holds its error.
    AzureRefused,
    /// An operation failed and has been repeated as often as it will be, or it is draining a pool.
    OperationFailed,
    /// Azure lacks the version, VM size or quota that is needed, or that could not be checked. Nothing was touched.
    PreflightFailed,
    /// `origin: Create`, but a cluster of that name exists that this object did not make.
    AlreadyExists,
    /// `origin: Adopt`, but there is no such cluster.
    NotFound,
    /// Another object manages the same Azure resource.
    Conflict,
    /// The AksCluster that `spec.clusterRef` names does not exist or cannot be used.
    ClusterUnavailable,
    /// It waits for another resource of the cluster, which needs a person; the message says which.
    Blocked,
    /// The same field was written three times within an hour and differs again, so writes have stopped.
    NotConverging,
    /// The object is being deleted, and the Azure resource cannot be; the message says how to release it.
    DeletionBlocked,
}

impl Reason {
    pub fn state(self) -> State {
        match self {
            _ if self <= Self::Stopped => State::Ready,
            _ if self <= Self::Throttled => State::Reconciling,
            _ => State::Stalled,
        }
    }
}

/// A reason, and what to tell the person who reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { reason: self, message: message.into() }
    }
}
