//! Lists this node's pods at the API server, and then watches them.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context as _, Result};
use backon::{BackoffBuilder as _, ExponentialBuilder};
use futures_util::StreamExt as _;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::config::Kubeconfig;
use kube::core::Request;
use kube::{Client, Config};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Shared;
use super::objects::{PodList, PodObject};
use crate::config::Kubernetes;

const PODS: &str = "/api/v1/pods";
const PATIENCE: Duration = Duration::from_secs(15);
/// The server ends a watch after this long, so a connection that has died silently is noticed.
const WATCH_SECONDS: u32 = 60;
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(15))
    .with_jitter()
    .without_max_times();
/// The server no longer has the events since the last that we saw.
const GONE: u16 = 410;

/// Reads the file that the settings name, and connects to nothing.
pub fn check(settings: &Kubernetes) -> Result<()> {
    if settings.kubeconfig.is_some() {
        tokio::runtime::Builder::new_current_thread().build()?.block_on(client_config(settings))?;
    }
    Ok(())
}

async fn client_config(settings: &Kubernetes) -> Result<Config> {
    let mut config = match &settings.kubeconfig {
        None => Config::incluster().context("outside a pod, [kubernetes] needs `kubeconfig`")?,
        Some(path) => {
            let context = || format!("cannot use the kubeconfig {}", path.display());
            // A parser's message would quote the file, which holds secrets.
            let file = Kubeconfig::read_from(path).map_err(|error| match error {
                kube::config::KubeconfigError::ReadConfig(error, _) => anyhow::Error::new(error),
                _ => anyhow::anyhow!(
                    "it is malformed; `kubectl config view --kubeconfig` says where"
                ),
            });
            let (file, options) = (file.with_context(context)?, Default::default());
            Config::from_custom_kubeconfig(file, &options).await.with_context(context)?
        }
    };
    // The proxy is for the receivers. Failures are to show at once.
    (config.proxy_url, config.default_retry) = (None, false);
    Ok(config)
}

/// Never returns.
pub(super) async fn watch(settings: &Kubernetes, shared: &Shared) {
    let mut pauses = PAUSES.build();
    loop {
        let started = Instant::now();
        if let Err(error) = follow(settings, shared).await {
            let error = describe(&error);
            if shared.lock().error.as_ref() != Some(&error) {
                log::warn!("cannot watch this node's pods, but sampling goes on: {error}");
            }
            shared.update(|directory| directory.set_error(Some(error)));
        }
        if started.elapsed() > PATIENCE * 2 {
            pauses = PAUSES.build();
        }
        sleep(pauses.next().unwrap_or(PATIENCE)).await;
    }
}

/// Returns when the pods have to be listed again.
async fn follow(settings: &Kubernetes, shared: &Shared) -> Result<()> {
    const SILENT: &str = "the API server does not answer";
    // Credentials are read anew, since they may have been replaced.
    let client = Client::try_from(client_config(settings).await?)?;
    let (pods, on_node) = (Request::new(PODS), format!("spec.nodeName={}", settings.node));
    // With any version allowed, the server answers from its cache.
    let listing = client.request(pods.list(&ListParams::default().fields(&on_node).match_any())?);
    let PodList { metadata, items } = timeout(PATIENCE, listing).await.context(SILENT)??;
    shared.update(|directory| directory.replace(items.into_iter().map(PodObject::into_listed)));

    let mut version = metadata.resource_version;
    let parameters = WatchParams::default().fields(&on_node).timeout(WATCH_SECONDS);
    loop {
        let started = Instant::now();
        let opening = client.request_events::<PodObject>(pods.watch(&parameters, &version)?);
        let events = timeout(PATIENCE, opening).await.context(SILENT)??;
        if shared.lock().error.is_some() {
            log::info!("watching this node's pods again");
        }
        shared.update(|directory| directory.set_error(None));
        let mut events = pin!(events);
        let limit = PATIENCE + Duration::from_secs(WATCH_SECONDS.into());
        while let Some(event) = timeout(limit, events.next()).await.context(SILENT)? {
            let (pod, is_deleted) = match event? {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => (pod, false),
                WatchEvent::Deleted(pod) => (pod, true),
                WatchEvent::Bookmark(bookmark) => {
                    version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) if status.code == GONE => return Ok(()),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            };
            version.clone_from(&pod.metadata.resource_version);
            shared.update(|directory| directory.enter(pod.into_listed(), is_deleted));
        }
        sleep_until(started + SHORTEST_WATCH).await;
    }
}

fn describe(error: &anyhow::Error) -> String {
    let text = match error.downcast_ref() {
        Some(kube::Error::Api(status)) => {
            let advice = match status.code {
                401 => "; check the agent's credentials",
                403 => "; let the agent list and watch pods, with a ClusterRole",
                _ => "",
            };
            format!("the API server answers {}: {}{advice}", status.code, status.message)
        }
        // Its own text only repeats that of its causes.
        Some(_) => format!("cannot reach the API server: {}", error.root_cause()),
        None => format!("{error:#}"),
    };
    profiler_report::text::printable(&text[..text.floor_char_boundary(1024)]).to_string()
}
