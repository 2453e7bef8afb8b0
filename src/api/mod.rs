//! The custom resources of `aks-operator.io/v1alpha1`.

mod credential;
mod id;
mod kind;
mod reason;
mod resources;
mod spec;
mod status;
mod window;

pub use credential::*;
pub use id::{ClusterId, name_in};
pub use kind::{Kind, crds};
pub use reason::{Problem, Reason, State};
pub use resources::*;
pub use spec::*;
pub use status::*;
pub use window::ChangeWindow;

pub const GROUP: &str = "aks-operator.io";
pub const API_VERSION: &str = "aks-operator.io/v1alpha1";
pub const APPROVE_ANNOTATION: &str = "aks-operator.io/approve";
/// A new value starts the attempts at a failed write again.
pub const RETRY_ANNOTATION: &str = "aks-operator.io/retry";
pub const FINALIZER: &str = "aks-operator.io/finalizer";

/// The Azure tags that the operator reads and writes. Users' clusters store them, so their meaning never changes.
pub mod tag {
    pub const PREFIX: &str = "aks-operator-";
    /// On a cluster: `INSTANCE/NAMESPACE/NAME` of the object that manages it.
    pub const OWNER: &str = "aks-operator-owner";
    /// The last approval token that was spent on the resource.
    pub const APPROVED: &str = "aks-operator-approved";
    /// Set by people, with any value: stops all writes.
    pub const SUSPEND: &str = "aks-operator-suspend";
    /// On a cluster whose new SSH key has not reached every managed pool: identifies that key change.
    pub const REIMAGE: &str = "aks-operator-reimage";
    /// On a pool that is being drained and deleted.
    pub const RETIRING: &str = "aks-operator-retiring";
    /// On a stand-in: the pool that it stands in for.
    pub const STAND_IN_FOR: &str = "aks-operator-stand-in-for";
    /// On a stand-in: the nodes that it must have before the old pool is touched.
    pub const NODES: &str = "aks-operator-nodes";
    /// On a stand-in: the final pool's `minCount` if it autoscales, or else its `count`.
    pub const FINAL_NODES: &str = "aks-operator-final-nodes";
}
