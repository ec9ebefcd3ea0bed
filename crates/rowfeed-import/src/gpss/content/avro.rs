//! Where the schemas of Avro keys and values come from.

use rowfeed_model::Result;
use rowfeed_model::job::RegistryOptions;

use super::{Content, Reader};
use crate::gpss::setting;

pub fn key(key: &mut Content, reader: &mut Reader) -> Result<()> {
    let path = reader.version.key("SCHEMA_PATH_ON_GPDB", "schema_path_on_gpdb");
    key.options.refuse(&[path], "a key's schema must come from a registry")?;
    match registry(key, reader)? {
        true => Ok(()),
        false => Err(key.block.needs("the address of a schema registry")),
    }
}

/// With neither a registry nor a schema, each value is a container file.
pub fn value(value: &mut Content, reader: &mut Reader) -> Result<()> {
    if !reader.is_kafka {
        let mistake = value.block.key_error("Avro is read only from Kafka");
        return Err(mistake.remedy("convert the files to JSON lines, and read them as jsonl"));
    }
    let path = value.options.take(reader.version.key("SCHEMA_PATH_ON_GPDB", "schema_path_on_gpdb"));
    reader.format.avro_schema = setting(path)?;
    match registry(value, reader)? && reader.format.avro_schema.is_some() {
        true => Err(value.block.needs("a schema registry or a schema's path, not both")),
        false => Ok(()),
    }
}

/// Says whether the block names one.
fn registry(content: &mut Content, reader: &mut Reader) -> Result<bool> {
    let (options, version) = (&mut content.options, reader.version);
    let tls = version.key("SCHEMA_MIN_TLS_VERSION", "schema_min_tls_version");
    if let Some(node) = options.take(tls)
        && !["1.0", "1.1", "1.2", ""].contains(&node.text()?)
    {
        return Err(node
            .key_error(format!("{} cannot be above 1.2", node.name()))
            .remedy("rowfeed speaks TLS 1.2 and 1.3; let the registry insist on 1.3"));
    }
    // JSON has no other way to hold every byte, so that is how they come in any case.
    options.flag(version.key("BYTES_TO_BASE64", "bytes_to_base64"))?;

    let mut text = |two, three| setting(options.take(version.key(two, three)));
    let registry = RegistryOptions {
        url: text("SCHEMA_REGISTRY_ADDR", "schema_url")?.as_deref().map(urls),
        ca: text("SCHEMA_CA_ON_GPDB", "schema_ca_on_gpdb")?,
        cert: text("SCHEMA_CERT_ON_GPDB", "schema_cert_on_gpdb")?,
        key: text("SCHEMA_KEY_ON_GPDB", "schema_key_on_gpdb")?,
    };
    if registry.url.is_none() {
        return Ok(false);
    }
    if reader.format.registry.url.is_some() && reader.format.registry != registry {
        return Err(content.block.needs("the same schema registry as the key"));
    }
    reader.format.registry = registry;
    Ok(true)
}

fn urls(addresses: &str) -> String {
    let url = |address: &str| match address.contains("://") {
        true => address.to_owned(),
        false => format!("http://{address}"),
    };
    Vec::from_iter(addresses.split(',').map(str::trim).map(url)).join(",")
}
