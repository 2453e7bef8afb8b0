//! What a test can set: timing, what the region offers, and the unconfirmed beliefs about Azure.

use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Debug)]
pub struct Config {
    /// How long each long-running operation takes.
    pub operation_time: Duration,
    pub page_size: usize,
    /// Whether ARM's and AKS's token buckets are enforced.
    pub throttle: bool,
    /// Seconds of `Retry-After` on accepted writes and running polls. Recordings show none.
    pub retry_after: Option<u64>,
    /// Whether events carry cluster bodies. Turn it off for large fleets.
    pub snapshots: bool,
    pub offer: Offer,
    pub switches: Switches,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            operation_time: Duration::from_millis(100),
            page_size: 100,
            throttle: true,
            retry_after: None,
            snapshots: true,
            offer: Offer::default(),
            switches: Switches::default(),
        }
    }
}

/// What Azure offers at the simulated date. Kubernetes versions are given by their minor number.
#[derive(Clone, Debug)]
pub struct Offer {
    pub oldest_minor: u32,
    /// Minors below this one need long-term support.
    pub oldest_community_minor: u32,
    pub default_minor: u32,
    pub newest_minor: u32,
    /// The release of the latest node images.
    pub node_image: String,
    pub newest_api_version: String,
    /// Earlier previews are retired.
    pub oldest_preview_api_version: String,
}

impl Default for Offer {
    fn default() -> Self {
        Self {
            oldest_minor: 28,
            oldest_community_minor: 28,
            default_minor: 34,
            newest_minor: 35,
            node_image: "202612.09.0".into(),
            newest_api_version: "2026-09-01".into(),
            oldest_preview_api_version: "2024-10-02-preview".into(),
        }
    }
}

macro_rules! switches {
    ($($(#[$doc:meta])* $name:ident = $default:literal,)*) => {
        /// Behaviour that no recording or document settles. Each default is the likelier reading.
        #[derive(Clone, Debug, Serialize)]
        pub struct Switches {
            $($(#[$doc])* pub $name: bool,)*
        }

        impl Default for Switches {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Switches {
            /// Every switch on its less likely setting.
            pub fn opposite() -> Self {
                Self { $($name: !$default,)* }
            }

            /// Each switch by the toss of a coin; the same seed gives the same settings.
            pub fn random(seed: u64) -> Self {
                let mut rng = fastrand::Rng::with_seed(seed);
                Self { $($name: rng.bool(),)* }
            }
        }
    };
}

switches! {
    /// `null` for tags, labels or taints clears them instead of acting as left out.
    null_clears = false,
    /// PATCH replaces the tag set instead of adding to it.
    patch_replaces_tags = true,
    /// Addons missing from a sent `addonProfiles` stay on.
    omitted_addons_kept = true,
    /// A pool PUT without `enableAutoScaling` turns autoscaling off.
    omitted_autoscaling_turns_off = true,
    /// Pools missing from a non-empty `agentPoolProfiles` are kept instead of deleted.
    unlisted_pools_kept = true,
    /// A PUT that changes nothing still runs as an operation.
    unchanged_put_is_operation = true,
    /// A `nodeImageVersion` other than the live one rolls the pool back to it.
    stale_node_image_rolls_back = true,
    /// Echoed addon identities and values under `userAssignedIdentities` are refused.
    echoed_identities_refused = false,
    /// `scaleSetPriority: Regular` is refused on a pool that shows no priority.
    regular_priority_refused = false,
    /// Bodies carry eTags at all.
    etags = true,
    list_items_have_etags = true,
    etag_moves_when_operation_ends = true,
    autoscaler_moves_etag = false,
    /// The last page of a list links to an empty one.
    trailing_empty_page = true,
    /// After a failed update, GET shows what was asked for instead of what was there.
    failed_update_shows_request = true,
    /// `currentKubernetesVersion` and `currentOrchestratorVersion` move as an upgrade starts.
    current_version_moves_early = true,
    cluster_operation_blocks_pools = true,
    cluster_operation_blocks_children = false,
    /// Different pools can be updated at the same time.
    parallel_pool_updates = true,
    cluster_succeeded_during_pool_operation = true,
    /// The caller may read operation URLs, which lie outside the resource's scope.
    polls_allowed = true,
    /// Start, stop, resets and rotations give `Azure-AsyncOperation` as well as `Location`.
    actions_give_async_header = true,
    /// AKS calls without a bucket of their own all share one.
    shared_other_bucket = true,
    /// A lack of quota is a 400 instead of a failed operation.
    quota_refused_at_once = true,
    /// A write to a stopped cluster is a 409 instead of a 400.
    stopped_refusal_is_conflict = false,
    stopped_pools_report_zero = true,
    /// Under an upgrade channel, a control plane upgrade that lists no pools is refused too.
    channel_refuses_omitted_pools = true,
    /// GET shows the label and taint that AKS puts on Spot pools.
    spot_markers_shown = true,
    /// Turning autoscaling on needs a `count`.
    autoscaling_needs_count = true,
    /// One PUT may change a pool's count and its version.
    scale_with_upgrade_allowed = false,
    /// Deleting a pool drains it and honours disruption budgets.
    pool_delete_drains = true,
    stable_api_resizes_pools = false,
    stable_api_changes_ssh_key = false,
    /// A node image upgrade applies pending settings even to a pool on the latest image.
    reimage_when_latest = true,
    /// A maintenance window's `startDate` may not lie in the past.
    past_start_date_refused = false,
}
