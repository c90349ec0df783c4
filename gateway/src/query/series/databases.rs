//! Which devices a database's name stands for.

/// The name of the one retention policy that a database has by default.
const AUTOGEN: &str = "autogen";
/// What is listed until a database has been written to. Any name reads the same until then.
const UNNAMED: &str = "saltline";

/// The devices that a statement reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    /// That of a database. Without one, the devices of all.
    pub database_prefix: Option<String>,
    /// The token may read the ids that start with this.
    pub readable: String,
}

impl Scope {
    /// What every id in it starts with.
    pub fn prefix(&self) -> &str {
        let database = self.database_prefix.as_deref();
        database.filter(|prefix| prefix.starts_with(&self.readable)).unwrap_or(&self.readable)
    }
}

pub struct Databases {
    /// Each name, which may be `database/policy`, with its device prefix.
    named: Vec<(String, String)>,
    /// The first that tokens with the reader's prefix have written to. It has no device prefix.
    pub(super) own: Option<String>,
    readable: String,
}

#[derive(Debug, thiserror::Error)]
pub enum NotFound {
    #[error("database not found: {0}")]
    Database(String),
    #[error("retention policy not found: {0}")]
    Policy(String),
}

impl Databases {
    pub fn new(named: impl Iterator<Item = (String, String)>, readable: &str) -> Self {
        let named = named.map(|(name, prefix)| (name.trim_end_matches('/').into(), prefix));
        Self { named: named.collect(), own: None, readable: readable.into() }
    }

    pub fn scope(&self, database: Option<&str>, policy: Option<&str>) -> Result<Scope, NotFound> {
        let scope = |prefix: Option<&str>| Scope {
            database_prefix: prefix.map(Into::into),
            readable: self.readable.clone(),
        };
        // Grafana's name for whichever is the default.
        let policy = policy.filter(|policy| ![AUTOGEN, "default"].contains(policy));
        let Some(database) = database.map(|name| name.trim_end_matches('/')) else {
            return policy.map_or(Ok(scope(None)), |policy| Err(NotFound::Policy(policy.into())));
        };
        let name = policy.map_or(database.into(), |policy| format!("{database}/{policy}"));
        match (self.named.iter().find(|(known, _)| *known == name), policy) {
            (Some((_, prefix)), _) => Ok(scope(Some(prefix))),
            (None, _) if self.own.as_ref().is_some_and(|own| own.trim_end_matches('/') == name) => {
                Ok(scope(Some("")))
            }
            (None, Some(policy)) => Err(NotFound::Policy(policy.into())),
            (None, None) if self.has_first() => Err(NotFound::Database(name)),
            (None, None) => Ok(scope(Some(""))),
        }
    }

    fn has_first(&self) -> bool {
        self.named.iter().any(|(_, prefix)| prefix.is_empty())
    }

    /// Each database and policy in which the token may read a device.
    pub fn list(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_readable =
            |prefix: &str| prefix.starts_with(&self.readable) || self.readable.starts_with(prefix);
        let named = self.named.iter().filter(move |(_, prefix)| is_readable(prefix));
        let named = named.map(|(name, _)| name.split_once('/').unwrap_or((name, AUTOGEN)));
        let own = self.own.as_deref().map(|name| name.trim_end_matches('/'));
        let own = own.or((!self.has_first()).then_some(UNNAMED));
        named.chain(own.map(|name| name.split_once('/').unwrap_or((name, AUTOGEN))))
    }

    /// The default comes first.
    pub fn policies(&self, database: Option<&str>) -> Result<Vec<&str>, NotFound> {
        let own =
            self.list().filter(|(name, policy)| Some(*name) == database && *policy != AUTOGEN);
        let others = Vec::from_iter(own.map(|(_, policy)| policy));
        match self.scope(database, None) {
            Ok(_) => Ok([vec![AUTOGEN], others].concat()),
            Err(error) if others.is_empty() => Err(error),
            Err(_) => Ok(others),
        }
    }
}
