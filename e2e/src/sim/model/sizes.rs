//! VM sizes and availability zones.

use std::sync::LazyLock;

use crate::sim::wire::Refusal;

pub struct Size {
    pub name: String,
    pub family: String,
    pub cores: u64,
    pub arm: bool,
    /// The local disk that an ephemeral OS disk would take, in GB.
    pub local_disk: u64,
}

/// Series with `#` for the core count, the counts that exist, and GB of local disk for two cores.
const SERIES: &[(&str, &[u64], u64)] = {
    const USUAL: &[u64] = &[2, 4, 8, 16, 32, 48, 64];
    &[
        ("A#_v2", &[2, 4, 8], 0),
        ("B#s", &[2], 0),
        ("B#ms", &[2, 4, 8], 0),
        ("B#s_v2", &[2, 4, 8], 0),
        ("D#_v3", USUAL, 50),
        ("D#s_v3", USUAL, 50),
        ("D#s_v4", USUAL, 0),
        ("D#a_v4", USUAL, 50),
        ("D#as_v4", USUAL, 50),
        ("D#d_v4", USUAL, 75),
        ("D#ds_v4", USUAL, 75),
        ("D#_v5", USUAL, 0),
        ("D#s_v5", USUAL, 0),
        ("D#as_v5", USUAL, 0),
        ("D#ps_v5", USUAL, 0),
        ("D#d_v5", USUAL, 75),
        ("D#ds_v5", USUAL, 75),
        ("D#ads_v5", USUAL, 75),
        ("D#lds_v5", USUAL, 75),
        ("D#pds_v5", USUAL, 75),
        ("D#plds_v5", USUAL, 75),
        ("D#s_v6", USUAL, 0),
        ("D#ds_v6", USUAL, 110),
        ("DC#s_v2", &[2, 4], 0),
        ("DC#s_v3", &[2, 4, 8], 0),
        ("DC#as_v5", USUAL, 0),
        ("DC#ads_cc_v5", USUAL, 75),
        ("E#s_v3", USUAL, 50),
        ("E#s_v5", USUAL, 0),
        ("E#as_v5", USUAL, 0),
        ("E#ds_v5", USUAL, 75),
        ("E#ads_v5", USUAL, 75),
        ("F#s_v2", USUAL, 0),
        ("L#s_v3", &[8, 16, 32], 0),
        ("NC#s_v3", &[6, 12, 24], 107),
        ("NC#as_T4_v3", &[4, 8, 16, 64], 88),
        ("NC#ads_A100_v4", &[24, 48, 96], 0),
        ("ND#asr_v4", &[96], 60),
        ("NV#ads_A10_v5", &[6, 12, 36], 60),
    ]
};

static SIZES: LazyLock<Vec<Size>> = LazyLock::new(|| {
    let regular = SERIES.iter().flat_map(|(series, counts, disk)| {
        counts.iter().map(move |cores| {
            let (letters, version) = series
                .rsplit_once("_v")
                .map_or((*series, String::new()), |(letters, version)| (letters, format!("v{version}")));
            Size {
                name: format!("Standard_{}", series.replace('#', &cores.to_string())),
                family: format!("standard{}{version}Family", letters.replace(['#', '_'], "").to_uppercase()),
                cores: *cores,
                arm: series.contains("#p"),
                local_disk: disk * cores / 2,
            }
        })
    });
    // In this old series the number is not the core count.
    let old = [(2, 2), (3, 4), (4, 8), (5, 16)].into_iter().flat_map(|(number, cores)| {
        ["D", "DS"].map(|letters| Size {
            name: format!("Standard_{letters}{number}_v2"),
            family: format!("standard{letters}v2Family"),
            cores,
            arm: false,
            local_disk: 43 * cores,
        })
    });
    regular.chain(old).collect()
});

pub fn all() -> &'static [Size] {
    &SIZES
}

pub fn find(name: &str) -> Option<&'static Size> {
    SIZES.iter().find(|size| size.name.eq_ignore_ascii_case(name))
}

pub fn zones(location: &str) -> &'static [&'static str] {
    match location {
        "westus" | "northcentralus" | "westcentralus" | "ukwest" | "canadaeast" => &[],
        _ => &["1", "2", "3"],
    }
}

pub fn not_offered(size: &str, location: &str) -> Refusal {
    Refusal::bad_request(format!("The VM size of {size} is not allowed in your subscription in location '{location}'."))
}
