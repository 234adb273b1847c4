"""An invented catalog with model-labelled queries, and the search models, for search's tests and its benchmark."""

import itertools
import re
from importlib.util import find_spec

from mcp_guard.config.search import ENGLISH_MODEL
from mcp_guard.core.model import Tool
from support import TOOLS

HF_HOME = TOOLS / "hf"
HAS_RUNTIME = find_spec("onnxruntime") is not None
_FOLDERS = HF_HOME.glob(f"hub/models--{ENGLISH_MODEL.replace('/', '--')}/snapshots/*/onnx/..")
MODEL = next(_FOLDERS, None) if HAS_RUNTIME else None
HAS_BOTH_MODELS = MODEL is not None and any(HF_HOME.glob("assets/mcp-guard/*/*.onnx"))
NO_RUNTIME = "Optional: onnxruntime is not installed"
NO_MODEL = "Optional: `make test` could not put the search models in .tools/hf" if HAS_RUNTIME else NO_RUNTIME

# Under each tool stand the queries that it serves.
_CATALOG = """
shop.list_orders(state?, since?) List the shop's orders, newest first.
    list orders | what did people buy this week | listOrders
shop.get_order(id) One order with its lines.
    details of purchase 1042
shop.cancel_order(id, reason?) Cancel an order that has not shipped.
    the buyer changed their mind, call the order off | cancle_order
shop.create_refund(order_id, amount?) Refund all or part of a payment.
    give the customer their money back
shop.search_products(text) Search the products by name or description.
    do we sell garden hoses | find a product
shop.update_stock(sku, quantity) Set how many units of a product are in the warehouse.
    correct the inventory count
shop.create_coupon(code, percent) Create a discount coupon.
    promo code for 10% off
shop.track_shipment(order_id) Where a parcel is, and when it will arrive.
    has my package been delivered
codehub.create_pull_request(repository, branch, title) Open a pull request from a branch.
    open a PR | propose my branch for review
codehub.merge_pull_request(repository, number) Merge a pull request.
    merge PR 12 on CodeHub
codehub.list_issues(repository, state?) List a repository's issues.
    open bugs in this repo | mcp__codehub__list_issues
codehub.create_issue(repository, title, body?) Create an issue in a repository.
    report a bug
codehub.add_issue_comment(repository, number, body) Add a comment to an issue.
    reply on issue 7
codehub.search_code(text) Search the source code of all repositories.
    where is this function used
codehub.get_build_log(run_id) The log of a continuous integration run.
    why did the build fail
codehub.list_releases(repository) List a repository's releases.
    latest published version
kubernetes.list_pods(namespace?) List the pods in a namespace.
    k8s pods | what is running in the cluster
kubernetes.get_pod_logs(pod, container?) Read a container's log.
    pod output | kubernets_pod_logs
kubernetes.scale_deployment(name, replicas) Set the number of replicas of a deployment.
    run five copies of the web service
kubernetes.restart_deployment(name) Restart a deployment's pods one by one.
    reboot the api deployment
kubernetes.apply_manifest(yaml) Create or update resources from a manifest.
    deploy this YAML
kubernetes.drain_node(node) Move all pods off a node.
    empty a machine before maintenance
mail.send_message(to, subject, body) Send an email.
    write to my landlord | enviar un email
mail.search_messages(text) Search the mailbox.
    find the email about the lease
mail.create_draft(to, subject, body) Save an email without sending it.
    prepare a reply for me to look over
mail.download_attachment(message_id, name) Save a file that came with an email.
    get the PDF attached to that message
calendar.list_events(start, end) List the events between two times.
    what is on my schedule today
calendar.create_event(title, start, guests?) Add an event and invite its guests.
    book a meeting with Dana | Termin im Kalender anlegen
calendar.delete_event(id) Delete an event.
    cancel tomorrow's appointment
calendar.find_free_time(people) Find times at which all the people are free.
    when are we both available
files.read_file(path) Read a text file.
    show me the contents of notes.txt | readfile
files.write_file(path, content) Create or overwrite a file.
    save this text to disk
files.move_file(source, destination) Move or rename a file.
    rename report.doc
files.list_directory(path) List the entries of a directory.
    what is in this folder
files.create_directory(path) Create a directory.
    make a new folder
files.delete_file(path) Delete a file.
    remove old.log
database.run_query(sql) Run a read-only SQL statement.
    select the ten biggest customers
database.list_tables(schema?) List the tables of a schema.
    which tables are there
database.describe_table(table) A table's columns, types and indexes.
    what fields does the users table have
database.explain_query(sql) Show the execution plan of a SQL statement.
    why is this query slow
database.create_backup(name?) Write a copy of the whole database.
    snapshot the db before migrating
browser.navigate(url) Go to a URL.
    open example.com
browser.click(selector) Click an element.
    press the submit button
browser.type_text(selector, text) Type into an input field.
    enter my username in the login form
browser.take_screenshot(full_page?) Capture the page as an image.
    picture of the website
browser.run_script(code) Evaluate JavaScript in the page.
    execute javascript
wiki.search_pages(text) Search the wiki. 搜索知识库页面。
    look up the onboarding guide in the wiki | 搜索知识库
wiki.update_page(id, content) Replace a page's content. Изменить страницу.
    edit the wiki article | изменить страницу
"""

IN_OTHER_LANGUAGES = {
    "取消订单": "shop.cancel_order",
    "删除这个文件": "files.delete_file",
    "スクリーンショットを撮る": "browser.take_screenshot",
    "이메일 보내기": "mail.send_message",
    "где моя посылка": "shop.track_shipment",
    "сделать резервную копию базы": "database.create_backup",
    "neuen Ordner anlegen": "files.create_directory",
    "Rabattgutschein erstellen": "shop.create_coupon",
    "rembourser un paiement": "shop.create_refund",
    "descargar el archivo adjunto": "mail.download_attachment",
    "clicar no botão": "browser.click",
    "ابحث عن منتج": "shop.search_products",
}

UNSERVED = (
    "play some jazz",
    "weather in Oslo tomorrow",
    "turn on the kitchen lights",
    "translate this into Finnish",
    "how many calories in an egg",
    "hail a taxi",
    "convert dollars to yen",
    "transcribe a voice recording",
    "water the orchids",
    "solve a quadratic equation",
)


def tool(ref, description="", schema=None, **more):
    server, _, name = ref.partition(".")
    return Tool(server, {"name": name, "description": description, "inputSchema": schema or {"type": "object"}, **more})


def _parse():
    for ref, listed, description, queries in re.findall(r"(\S+)\((.*?)\) (.*)\n +(.*)", _CATALOG):
        names = listed.split(", ")
        schema = {
            "type": "object",
            "properties": {name.rstrip("?"): {"type": "string"} for name in names},
            "required": [name for name in names if not name.endswith("?")],
        }
        yield tool(ref, description, schema), queries.split(" | ")


CATALOG = tuple(found for found, _ in _parse())
QUERIES = {query: found.ref for found, queries in _parse() for query in queries}


def large_catalog(size):
    """Copies of the catalog on ever more servers, each tool with a text of its own and of a usual length."""
    sentences = itertools.cycle(each.description for each in CATALOG)
    return tuple(
        tool(
            f"{each.server}{number // len(CATALOG)}.{each.name}",
            " ".join([each.description, f"Region {number}.", *itertools.islice(sentences, 7)]),
            each.schema,
        )
        for number, each in zip(range(size), itertools.cycle(CATALOG))
    )


def refs_in(reply):
    """The matches of a reply, in order."""
    return re.findall(r"^(\S[^(\n]*\.[^(\s]+)\(", reply, re.MULTILINE)
