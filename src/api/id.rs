use std::fmt;

/// A cluster's ARM id. Its parts are checked, so none can reach outside its own path segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterId {
    subscription: String,
    resource_group: String,
    name: String,
}

impl ClusterId {
    pub fn new(subscription: &str, resource_group: &str, name: &str) -> Result<Self, String> {
        if subscription.len() != 36 || uuid::Uuid::try_parse(subscription).is_err() {
            return Err(format!("spec.subscriptionId: {subscription:?} is not a GUID; `az account show` prints it"));
        }
        let plain = resource_group.chars().all(|c| c.is_alphanumeric() || "_-.()".contains(c));
        if !plain || !(1..=90).contains(&resource_group.chars().count()) || resource_group.ends_with('.') {
            return Err(format!(
                "spec.resourceGroup: {resource_group:?} must be 1 to 90 letters, digits or _-.() and not end in a dot"
            ));
        }
        super::Kind::Cluster.check_name(name)?;
        Ok(Self { subscription: subscription.into(), resource_group: resource_group.into(), name: name.into() })
    }

    pub fn parse(id: &str) -> Result<Self, String> {
        if let ["", _, subscription, _, group, _, _, _, name] = id.split('/').collect::<Vec<_>>()[..] {
            let parsed = Self::new(subscription, group, name)?;
            if parsed.to_string().eq_ignore_ascii_case(id) {
                return Ok(parsed);
            }
        }
        Err(format!("{id:?} is not the id of an AKS cluster"))
    }

    pub fn subscription(&self) -> &str {
        &self.subscription
    }

    pub fn resource_group(&self) -> &str {
        &self.resource_group
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn subscription_scope(&self) -> String {
        format!("/subscriptions/{}", self.subscription)
    }

    pub fn group_scope(&self) -> String {
        format!("{}/resourceGroups/{}", self.subscription_scope(), self.resource_group)
    }

    /// The form in which two ids compare.
    pub fn key(&self) -> String {
        self.to_string().to_lowercase()
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.group_scope(), super::Kind::Cluster.collection(), self.name)
    }
}

/// The name of the resource that an ARM id ends on.
pub fn name_in(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accepted_id_stays_in_its_path_and_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let letters = Vec::from_iter("aZ9é./\\?#%-_( ".chars());
        let mut word = || (0..rng.usize(0..4)).filter_map(|_| rng.choice(&letters)).collect::<String>();
        let mut accepted = 0;
        for _ in 0..20_000 {
            let Ok(id) = ClusterId::new("00000000-0000-0000-0000-000000000000", &word(), &word()) else { continue };
            accepted += 1;
            let url = url::Url::parse(&format!("https://localhost{id}")).unwrap();
            assert_eq!(url.path().replace("%C3%A9", "é"), id.to_string());
            assert_eq!(ClusterId::parse(&id.to_string()), Ok(id));
        }
        assert!(accepted > 100);
    }
}
