"""/metrics. Series are built at scrape time, so none goes stale."""
