"""The page at /, in headless Chromium, under the server's own content security policy."""

import json
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from support.observing import wait_until_idle
from support.pictures import clutter, data_url
from support.server import wait_until
from support.tiny_model_folder import write_tiny_model

REPLY = "<img src=x>é"  # The model writes its last character as two tokens.
MARKUP_NAME = "<u>name<u> &amp;"
MARKUP = '<script>document.title = "run"</script><img src=x onerror="document.title = 1"> &lt;'

CHROMIUM_FLAGS = [
    "--headless",
    "--no-sandbox",  # It needs privileges that containers lack, and only our page is opened.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Page:
    def __init__(self, browser, server):
        self.browser = browser
        self.server = server
        browser.get(server.url)

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.browser.execute_script(script, selector)

    def facts(self, selector):
        return dict(zip(self.texts(f"{selector} dt"), self.texts(f"{selector} dd"), strict=True))

    def fill(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def choose(self, model):
        wait_until(lambda: self.texts("#model option"))
        Select(self.find("#model")).select_by_index(self.texts("#model option").index(model))
        if not self.find("#settings").get_property("open"):
            self.find("summary").click()
        self.fill("[name=temperature]", "0")

    def send(self, text):
        self.fill("#draft", text + Keys.ENTER)

    def reply(self):
        """The parts of the last one so far."""
        parts = ("text", "figures", "error")
        return {part: self.texts(f".assistant .{part}")[-1] for part in parts}

    def finished_reply(self):
        wait_until(lambda: not self.texts("[aria-busy=true]"))
        return self.reply()

    def ask(self, text):
        self.send(text)
        return self.finished_reply()

    def requests(self):
        """The bodies that the server got."""
        wait_until_idle(self.server)
        lines = map(json.loads, self.server.log().splitlines())
        return [json.loads(line["body"]) for line in lines if line.get("body")]


@pytest.fixture(scope="module")
def browser():
    """Both programs are named, so that selenium downloads neither."""
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and driver, "run scripts/packages.sh test"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def models(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    scripted = write_tiny_model(build_dir, folder / "scripted", script=REPLY)
    endless = write_tiny_model(build_dir, folder / "endless", script="ab ", repeats=True)
    broken = shutil.copytree(scripted, folder / "<i>broken")
    (broken / "config.json").write_text('{"model_type": "<i>broken"}')
    return [scripted, endless, broken, f"{MARKUP_NAME}={scripted}"]


def emulate(browser, width, scheme):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


@pytest.fixture
def open_page(browser, serve, models):
    """Afterwards, the browser may have logged no script error and no breach of the policy."""

    def open_page(*flags, **options):
        emulate(browser, 1200, "light")
        logging = ["--log-format", "json", "--log-prompts"]
        return Page(browser, serve(*models, *logging, *flags, **options))

    yield open_page
    browser.get("about:blank")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


def test_a_chat_of_two_turns(open_page):
    page = open_page()
    page.choose("scripted")
    page.fill("#system", "Be brief.")
    for name, value in {"top_p": "0.5", "max_tokens": "99", "seed": "7"}.items():
        page.fill(f"[name={name}]", value)

    first = page.ask(f"Two{Keys.SHIFT}{Keys.ENTER}{Keys.NULL}lines of a question")
    assert (first["text"], first["error"]) == (REPLY, "")
    assert re.match(r"14 tokens · .*first after .* · 0 of \d+ cached$", first["figures"])
    assert re.search(r" · (32|64) of \d+ cached$", page.ask("More")["figures"])
    page.find("#clear").click()
    page.ask("Anew")
    assert page.texts(".message .text") == ["Anew", REPLY]

    _, second, third = page.requests()
    assert [(message["role"], message["content"]) for message in second["messages"]] == [
        ("system", "Be brief."),
        ("user", "Two\nlines of a question"),
        ("assistant", REPLY),
        ("user", "More"),
    ]
    assert [message["content"] for message in third["messages"]] == ["Be brief.", "Anew"]
    settings = {"model": "scripted", "temperature": 0, "top_p": 0.5, "max_tokens": 99, "seed": 7}
    assert settings.items() <= third.items()

    loaded = page.browser.execute_script("return performance.getEntriesByType('resource')")
    assert {entry["name"].removeprefix(page.server.url) for entry in loaded} == {
        "/status",
        "/v1/chat/completions",
    }


def test_images_are_attached_shown_and_sent_again(open_page, tiny_vlm, tmp_path):
    page = open_page(f"eyes={tiny_vlm('qwen3-vl')}")
    page.choose("scripted")
    wait_until(lambda: not page.find("#attach").is_displayed())
    page.choose("eyes")
    wait_until(page.find("#attach").is_displayed)
    page.fill("[name=max_tokens]", "9")
    files = [tmp_path / name for name in ("<b>first.png", "unwanted.png", "third.png")]
    for seed, file in enumerate(files):
        clutter(70, 50, seed).save(file)
    page.find("#files").send_keys("\n".join(map(str, files)))
    wait_until(lambda: len(page.texts("#attached img")) == 3)
    page.find("#attached :nth-child(2)").click()

    assert page.ask("Which?")["error"] == "" and page.texts("#attached img") == []
    assert page.find(".user img").get_property("naturalWidth") == 70
    assert page.find(".user img").get_attribute("alt") == "<b>first.png"
    page.ask("Why?")
    first, second = (request["messages"][0]["content"] for request in page.requests())
    urls = [{"url": data_url(file.read_bytes())} for file in files[::2]]
    parts = [{"type": "image_url", "image_url": url} for url in urls]
    assert first == second == [*parts, {"type": "text", "text": "Which?"}]

    files[0].write_text("no image")
    page.find("#files").send_keys(str(files[0]))
    wait_until(lambda: page.texts("#attached img"))
    assert "JPEG, PNG or WebP" in page.ask("And this?")["error"]
    assert len(page.texts("#attached img")) == 1


def test_markup_stays_text(open_page):
    page = open_page()
    page.choose(MARKUP_NAME)
    page.ask(MARKUP)
    assert page.texts(".message .text") == [MARKUP, REPLY]
    assert page.texts(".author") == [MARKUP_NAME]
    assert MARKUP_NAME in page.texts("#models h3")

    page.choose("<i>broken")
    assert "<i>broken" in page.ask("Hi")["error"]
    wait_until(lambda: "<i>broken" in "".join(page.texts("[data-state=failed] .error")))
    assert page.texts(":is(.text, .author, .error, h3, dd, option) *") == []
    assert page.browser.title == "Tenon"


def test_fenced_code_is_set_apart_as_it_arrives(open_page):
    """A script cannot repeat a character, so no tiny model can write a fence."""
    page = open_page()
    page.choose("scripted")
    page.ask("Hi")
    closed, unclosed = "```c\n<b>\n\n``\n```", "```\nmore"
    text = f" ``` inline\n{closed}\nand\n{unclosed}"
    feed = "for (const each of arguments[1]) extendReply(arguments[0], each)"
    page.browser.execute_script(feed, page.find(".assistant .text"), text)
    assert page.reply()["text"] == REPLY + text
    assert page.texts(".text *") == page.texts(".text code") == [closed, unclosed]


def test_a_reply_streams_and_can_be_stopped(open_page, gate):
    page = open_page("--max-num-seqs", 1, *gate.flags)
    page.choose("endless")
    page.send("Go")
    wait_until(lambda: page.reply()["text"].startswith("ab ab "))
    assert not page.find("#send").is_displayed()
    wait_until(lambda: float(page.find("#rate").text) > 0)
    gate.hold()

    queued = page.server.send("POST", "/v1/completions", {"model": "endless", "prompt": "a"})
    wait_until(
        lambda: page.facts("#models :nth-child(2)").get("Sequences") == "1 running, 1 waiting"
    )
    assert page.facts("#server")["Queue"] == "1 of 200"

    page.find("#stop").click()
    assert page.finished_reply()["figures"] == "stopped"
    gate.open()
    assert queued.getresponse().status == 200, "the stopped reply has given up its place"
    queued.close()

    page.fill("[name=max_tokens]", "300")
    page.find("#clear").click()
    assert re.match(r"300 tokens · [\d.]+ tokens/s · .* limit$", page.ask("Go")["figures"])


def test_the_status(open_page, tmp_path):
    config = tmp_path / "split.toml"
    config.write_text('backends.place = [{ops = ["rope"], layers = "1", backend = "reference"}]')
    page = open_page("--config", config, "--kv-type", "f32", "--cache-tokens", 320)
    page.choose("scripted")
    page.ask("A question that fills a page.")
    card = "#models :first-child"
    wait_until(lambda: page.facts(card)["Pages"] == "0 held, 1 cached, 9 free")
    assert page.texts("#models .state") == ["ready", "unloaded", "unloaded", "unloaded"]
    facts = page.facts(card)
    assert facts["Placement"].startswith("rope 1 on reference\nthe rest on cpu")
    assert facts["Context"] == "256 tokens"
    assert facts["Cache"].endswith("f32") and facts["Decode"].endswith("tokens/s")


def test_the_api_key(open_page):
    page = open_page(api_key="secret")
    wait_until(lambda: "needs an API key" in page.find("#problem").text)
    page.fill("#key", "wrong")
    assert page.ask("Hi")["error"] == "The API key is wrong."
    page.fill("#key", "secret")
    page.choose("scripted")
    assert page.ask("Hi")["text"] == REPLY
    assert not page.find("#problem").is_displayed()


def test_errors_are_shown(open_page, gate):
    page = open_page(*gate.flags)
    page.choose("endless")
    page.fill("[name=top_p]", "most")
    assert "top_p" in page.ask("Hi")["error"]
    assert page.find("#draft").get_property("value") == "Hi"

    page.find("[name=top_p]").clear()
    page.send("Again")
    wait_until(lambda: page.reply()["text"])
    gate.fail()
    reply = page.finished_reply()
    assert reply["text"].startswith("a") and reply["error"] and not reply["figures"]

    page.server.stop()
    wait_until(lambda: page.find("#problem").text == "The server does not answer.")


def test_a_narrow_dark_screen(open_page):
    def overflowing():
        script = "return [...document.querySelectorAll('html, header, #messages, aside')]"
        return page.browser.execute_script(f"{script}.filter((e) => e.scrollWidth > e.clientWidth)")

    page = open_page()
    page.choose("scripted")
    page.ask("w" * 60)
    light = page.find("body").value_of_css_property("background-color")
    emulate(page.browser, 320, "dark")
    assert page.find("body").value_of_css_property("background-color") != light
    for shown, hidden in (("main", "aside"), ("aside", "main")):
        assert page.find(shown).is_displayed() and not page.find(hidden).is_displayed()
        assert overflowing() == []
        page.find("#switch").click()
