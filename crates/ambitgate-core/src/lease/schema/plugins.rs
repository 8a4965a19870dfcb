//! The forms of a plugin's manifest and of a marketplace that lists plugins.

use super::components::{self, no_credential};
use super::form::{Form, NON_EMPTY, Object, Sign, TEXT, list, map, object, pattern};
use super::leases::{allow, attestation, digest};
use crate::lease::Rule;

pub fn plugin() -> Object {
    let urls = &["documentationUrl", "supportUrl", "privacyPolicyUrl", "termsOfServiceUrl"];
    let extension = object()
        .required("schemaVersion", Form::Choice(&["1.0"]))
        .optional("capabilities", capabilities())
        .optional("contributes", contributions())
        .optional("attestation", attestation(pattern("^[0-9a-f]+$", "lower-case hex digits")));
    common()
        .described("A plugin's `plugin.json`.")
        .optional("$schema", TEXT)
        .optional("icon", Rule::AllowPath)
        .optionals(urls, || pattern("^https://", "an https URL").into())
        .optional("cdf", extension)
}

pub fn marketplace() -> Object {
    let metadata = object().optionals(&["pluginRoot", "description", "version"], || TEXT);
    object()
        .described("A `marketplace.json`, which lists plugins and where to get them.")
        .required("name", name())
        .required("owner", person())
        .required("plugins", list(listing()))
        .optionals(&["$schema", "description", "version"], || TEXT)
        .optional("metadata", metadata)
        .optional("allowCrossMarketplaceDependenciesOn", list(NON_EMPTY))
        .optional("renames", map(Form::Either(vec![TEXT, Form::Null])))
        .optional("forceRemoveDeletedPlugins", Form::Boolean)
}

/// What a plugin's own manifest and its listing in a marketplace share.
fn common() -> Object {
    let dependency =
        object().required("name", NON_EMPTY).optionals(&["marketplace", "version"], || TEXT);
    let described = object()
        .required("name", name())
        .optionals(&["displayName", "description", "version"], || TEXT)
        .optionals(&["homepage", "license", "category"], || TEXT)
        .optional("author", text_or(person()))
        .optional("repository", text_or(object()))
        .optional("keywords", list(NON_EMPTY))
        .optional("defaultEnabled", Form::Boolean)
        .optionals(&["metadata", "settings"], || object().into())
        .optional("types", Rule::AllowPath)
        .optional("dependencies", list(text_or(dependency)));
    components::add_to(described)
}

fn listing() -> Object {
    let any_case = "authorization".chars().map(|c| format!("[{}{c}]", c.to_ascii_uppercase()));
    let authorization = format!("^{}$", any_case.collect::<String>());
    let header = pattern(authorization, "a header other than `Authorization`").forbidden();
    common()
        .required("source", text_or(source()))
        .optional("tags", list(NON_EMPTY))
        .optional("strict", Form::Boolean)
        .optional("headers", map(no_credential()).keys(header))
        .optional("headersHelper", NON_EMPTY)
        .optional("relevance", object().optional("topic", TEXT).optional("signals", Form::Any))
        .optional(
            "cdf",
            object().optional("digest", digest()).optional("capabilities", capabilities()),
        )
        .when("headersHelper", &[], object().required("strict", Form::False))
}

fn source() -> Form {
    // What `\s` means in ECMA-262, spelled out because other engines mean something else by it.
    let part = "[^/\t-\r \u{a0}\u{1680}\u{2000}-\u{200a}\u{2028}\u{2029}\u{202f}\u{205f}\u{3000}\u{feff}]+";
    let repository = pattern(format!("^{part}/{part}$"), "`OWNER/REPOSITORY`");
    let git = || {
        let commit = pattern("^[0-9a-f]{7,40}$", "7 to 40 lower-case hex digits");
        object().optional("ref", NON_EMPTY).optional("sha", commit)
    };
    let archive = object()
        .required("url", NON_EMPTY)
        .optional("sha256", pattern("^[0-9a-fA-F]{64}$", "64 hex digits"));
    let command = object()
        .required("command", NON_EMPTY)
        .optional("timeout", Form::Integer { least: 1, most: 600 })
        .optional("mode", Form::Choice(&["copy", "link"]));
    let npm = object().required("package", NON_EMPTY).optionals(&["version", "registry"], || TEXT);
    let variants = vec![
        ("local", object().required("path", NON_EMPTY)),
        ("github", git().required("repo", repository)),
        ("url", git().required("url", NON_EMPTY)),
        ("git-subdir", git().required("url", NON_EMPTY).required("path", Rule::AllowPath)),
        ("npm", npm),
        ("archive", archive),
        ("command", command),
    ];
    Form::Tagged { tag: "source", variants }
}

fn capabilities() -> Object {
    allow().all_optional().described("What the plugin's workers ask for. Absent is nothing.")
}

fn contributions() -> Object {
    let base_url = pattern(
        r"^https://|^http://(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?(/|$)",
        "an https URL, or an http URL on this machine",
    );
    let prices = object().optionals(&["input_per_million", "output_per_million"], || {
        Form::Number(Sign::NotNegative)
    });
    let provider = object()
        .required("id", NON_EMPTY)
        .required("kind", Form::Choice(&["openai-compatible", "anthropic"]))
        .optional("baseUrl", base_url)
        .optional("model", NON_EMPTY)
        .optional("extraHosts", list(NON_EMPTY))
        .optional("prices", prices);
    let tracker = object()
        .required("id", NON_EMPTY)
        .required("label", NON_EMPTY)
        .required("readAction", NON_EMPTY)
        .optionals(&["commentAction", "transitionAction", "createAction"], || NON_EMPTY)
        .optionals(&["externalIdLabel", "externalIdPlaceholder"], || NON_EMPTY);
    object()
        .optional("providers", list(provider))
        .optional("trackers", list(tracker))
        .optional(
            "checks",
            list(object().required("id", NON_EMPTY).required("worker", Rule::AllowPath)),
        )
        .optional("docPacks", list(Rule::AllowPath))
}

fn name() -> Form {
    let meaning = "ASCII letters, digits and `._-`, starting with a letter or a digit";
    pattern("^[A-Za-z0-9][A-Za-z0-9._-]*$", meaning).into()
}

fn person() -> Object {
    object().required("name", NON_EMPTY).optionals(&["email", "url"], || TEXT)
}

fn text_or(form: impl Into<Form>) -> Form {
    Form::Either(vec![NON_EMPTY, form.into()])
}
