"""What each profile takes for bookkeeping. These lists are the only rules that know particular servers."""

_BALANCED = frozenset(
    {
        "__typename",
        "_links",
        "avatar_url",
        "avatarUrl",
        "avatarUrls",
        "etag",
        "@odata.context",
        "@odata.etag",
        "expand",
        "gravatar_id",
        "iconUrl",
        "kubectl.kubernetes.io/last-applied-configuration",
        "managedFields",
        "node_id",
        "performed_via_github_app",
        "resourceVersion",
        "ResponseMetadata",
        "selfLink",
        "site_admin",
        "user_view_type",
    }
)
_AGGRESSIVE = _BALANCED | {
    "author_association",
    "color",
    "cover",
    "generation",
    "icon",
    "links",
    "observedGeneration",
    "ownerReferences",
    "permissions",
    "reactions",
    "request_id",
    "self",
    "uid",
    "verification",
}

BOOKKEEPING: dict[str, frozenset[str]] = {
    "conservative": frozenset(),
    "balanced": _BALANCED,
    "aggressive": _AGGRESSIVE,
}
MAIN_URL_KEYS = ("html_url", "web_url", "webUrl", "permalink", "link", "url", "href", "uri")
"""Of an object's URLs, `aggressive` keeps the first of these."""
