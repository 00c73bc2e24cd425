//! Finds the server and the credentials as kubectl does.
//!
//! kube's own inference falls back to in-cluster credentials when a kubeconfig is broken, and so
//! could pick another cluster.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::header::{HeaderValue, USER_AGENT};
use kube::config::{
    AuthInfo, Cluster, Context, KubeConfigOptions, Kubeconfig, KubeconfigError, NamedAuthInfo, NamedCluster,
    NamedContext,
};

use crate::error::{Error, Result};

/// What kubectl's connection flags say.
#[derive(Default)]
pub struct Overrides {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub server: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    pub certificate_authority: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub token: Option<String>,
    pub as_user: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Vec<String>,
    pub as_extra: Vec<(String, String)>,
    pub request_timeout: Option<Duration>,
    pub disable_compression: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct Identity {
    /// Without a context, the server's URL.
    pub context: String,
    pub server: String,
    /// What the kubeconfig calls this server. A flag that points elsewhere voids a name.
    pub(super) aliases: Vec<String>,
}

pub(super) async fn resolve(overrides: &Overrides) -> Result<(kube::Config, Identity)> {
    let mut aliases = Vec::new();
    let (mut config, context) = match read(overrides)? {
        None if overrides.server.is_none() && overrides.context.is_none() => {
            (in_cluster(overrides)?, Some("in-cluster".to_owned()))
        }
        kubeconfig => {
            let kubeconfig = kubeconfig.unwrap_or_default();
            let context = overrides.context.clone().or_else(|| kubeconfig.current_context.clone());
            aliases = server_aliases(&kubeconfig, context.as_deref(), overrides);
            let narrowed = narrow(&kubeconfig, context.as_deref(), overrides)?;
            let config = kube::Config::from_custom_kubeconfig(narrowed, &KubeConfigOptions::default()).await;
            let config = config.map_err(|cause| {
                Error::new(format!("the kubeconfig cannot be used: {cause}"))
                    .hint("look at it with: kubectl config view --minify")
            })?;
            (config, context)
        }
    };
    // kube would repeat any request, a Pod's creation included, for minutes and in silence.
    config.default_retry = false;
    let agent = concat!("kubectl-kubeletcfg/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
    let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
    Ok((config, Identity { context: context.unwrap_or_else(|| server.clone()), server, aliases }))
}

fn server_aliases(kubeconfig: &Kubeconfig, context: Option<&str>, overrides: &Overrides) -> Vec<String> {
    let chosen = kubeconfig.contexts.iter().find(|named| Some(named.name.as_str()) == context);
    match (&overrides.server, &overrides.cluster, chosen) {
        (None, Some(cluster), _) => vec![cluster.clone()],
        (None, None, Some(NamedContext { name, context: Some(context), .. })) => {
            vec![name.clone(), context.cluster.clone()]
        }
        _ => Vec::new(),
    }
}

/// `None` when there is no kubeconfig file at all.
fn read(overrides: &Overrides) -> Result<Option<Kubeconfig>> {
    if let Some(path) = &overrides.kubeconfig {
        return read_file(path).map(Some);
    }
    let paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    };
    let mut merged: Option<Kubeconfig> = None;
    for path in paths.iter().filter(|path| !matches!(path.try_exists(), Ok(false))) {
        let next = read_file(path)?;
        merged = Some(merged.unwrap_or_default().merge(next).map_err(|cause| unreadable(path, &cause))?);
    }
    Ok(merged)
}

fn read_file(path: &Path) -> Result<Kubeconfig> {
    let mut kubeconfig = Kubeconfig::read_from(path).map_err(|cause| unreadable(path, &cause))?;
    kubeconfig.current_context.take_if(|context| context.is_empty());
    Ok(kubeconfig)
}

fn unreadable(path: &Path, cause: &KubeconfigError) -> Error {
    let cause = match cause {
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        // The parser's message quotes the file, secrets included.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(location) => format!("it is not valid at line {}", location.line()),
            None => "it is not valid".to_owned(),
        },
        other => other.to_string(),
    };
    Error::new(format!("could not read the kubeconfig {}: {cause}", path.display()))
        .hint("mend the file, or name another with --kubeconfig")
}

fn in_cluster(overrides: &Overrides) -> Result<kube::Config> {
    let mut config = kube::Config::incluster().map_err(|_| {
        Error::new("there is no kubeconfig, and this is not a Pod with a service account")
            .hint("set KUBECONFIG, or pass --kubeconfig")
    })?;
    override_user(&mut config.auth_info, overrides)?;
    Ok(config)
}

/// A kubeconfig of only the chosen context, with the flags worked in.
fn narrow(kubeconfig: &Kubeconfig, context: Option<&str>, overrides: &Overrides) -> Result<Kubeconfig> {
    let contexts = kubeconfig.contexts.iter().map(|named| (&named.name, &named.context));
    let context: Context = find("context", context, contexts)?;
    let clusters = kubeconfig.clusters.iter().map(|named| (&named.name, &named.cluster));
    let mut cluster = find("cluster", overrides.cluster.as_deref().or(Some(&context.cluster)), clusters)?;
    let users = kubeconfig.auth_infos.iter().map(|named| (&named.name, &named.auth_info));
    let mut user = find("user", overrides.user.as_deref().or(context.user.as_deref()), users)?;

    override_cluster(&mut cluster, overrides);
    override_user(&mut user, overrides)?;
    if cluster.server.is_none() {
        return Err(Error::new("the kubeconfig names no current context with a server")
            .hint("choose one with --context; list them with: kubectl config get-contexts"));
    }
    let name = || "chosen".to_owned();
    let context = Context { cluster: name(), user: Some(name()), ..context };
    Ok(Kubeconfig {
        clusters: vec![NamedCluster { name: name(), cluster: Some(cluster), ..Default::default() }],
        auth_infos: vec![NamedAuthInfo { name: name(), auth_info: Some(user), ..Default::default() }],
        contexts: vec![NamedContext { name: name(), context: Some(context), ..Default::default() }],
        current_context: Some(name()),
        ..Kubeconfig::default()
    })
}

/// The entry of this name, which must exist, or an empty one if none is named.
fn find<'a, T: Clone + Default + 'a>(
    kind: &str,
    name: Option<&str>,
    mut entries: impl Iterator<Item = (&'a String, &'a Option<T>)>,
) -> Result<T> {
    let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(T::default()) };
    let (_, entry) = entries.find(|(candidate, _)| *candidate == name).ok_or_else(|| {
        Error::new(format!("the kubeconfig has no {kind} {name:?}"))
            .hint(format!("list them with: kubectl config get-{kind}s"))
    })?;
    Ok(entry.clone().unwrap_or_default())
}

fn override_cluster(cluster: &mut Cluster, overrides: &Overrides) {
    if let Some(server) = &overrides.server {
        cluster.server = Some(server.clone());
        cluster.tls_server_name = None;
    }
    if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
        server.insert_str(0, "https://");
    }
    if overrides.certificate_authority.is_some() || overrides.insecure_skip_tls_verify == Some(true) {
        cluster.certificate_authority.clone_from(&overrides.certificate_authority);
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = None;
    }
    cluster.tls_server_name = overrides.tls_server_name.clone().or(cluster.tls_server_name.take());
    cluster.insecure_skip_tls_verify =
        overrides.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
    cluster.disable_compression = overrides.disable_compression.or(cluster.disable_compression);
}

fn override_user(user: &mut AuthInfo, overrides: &Overrides) -> Result<()> {
    if let Some(certificate) = &overrides.client_certificate {
        user.client_certificate = Some(certificate.clone());
        user.client_certificate_data = None;
    }
    if let Some(key) = &overrides.client_key {
        user.client_key = Some(key.clone());
        user.client_key_data = None;
    }
    if let Some(token) = &overrides.token {
        user.token = Some(token.clone().into());
        (user.token_file, user.exec, user.auth_provider, user.username) = (None, None, None, None);
    }
    user.impersonate = overrides.as_user.clone().or(user.impersonate.take());
    user.impersonate_uid = overrides.as_uid.clone().or(user.impersonate_uid.take());
    if !overrides.as_groups.is_empty() {
        user.impersonate_groups = Some(overrides.as_groups.clone());
    }
    for (key, value) in &overrides.as_extra {
        user.impersonate_user_extra
            .get_or_insert_default()
            .entry(key.clone())
            .or_default()
            .push(value.clone());
    }
    let refines =
        overrides.as_uid.is_some() || !overrides.as_groups.is_empty() || !overrides.as_extra.is_empty();
    if refines && user.impersonate.is_none() {
        return Err(Error::new("--as-uid, --as-group and --as-user-extra need a user to impersonate")
            .hint("name one with --as"));
    }
    Ok(())
}
