//! The keys that name the database, as one URL.

use rowfeed_model::Result;

use super::layout::Version;
use super::plain_secret;
use crate::Overrides;
use crate::document::Section;
use crate::url;

pub fn url(
    mut keys: Section,
    version: Version,
    overrides: &Overrides,
    notes: &mut Vec<String>,
) -> Result<String> {
    let names @ [host, port, database, user, password] = match version {
        Version::Two => ["HOST", "PORT", "DATABASE", "USER", "PASSWORD"],
        Version::Three => ["host", "port", "database", "user", "password"],
    };
    if let Some(to) = &overrides.to {
        keys.replaced_by("--to", |key| names.contains(&key), notes);
        return keys.finish().map(|()| to.clone());
    }
    let user = keys.text(user)?.unwrap_or_default();
    let password = keys.take(password).map(plain_secret).transpose()?.unwrap_or_default();
    let login = url::login(user, password);
    let host = url::host(keys.require(host)?.text()?);
    let port = keys.read::<u32>(port)?.map(|port| format!(":{port}")).unwrap_or_default();
    let database = url::encode(keys.require(database)?.text()?);
    keys.finish()?;
    Ok(format!("postgres://{login}{host}{port}/{database}"))
}
