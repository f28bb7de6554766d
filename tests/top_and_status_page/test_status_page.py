"""The status page, in a real Chromium."""

import functools
import http.server
import re
import signal
import threading
import urllib.request

import pytest

import execsvc
from support.browsers import chromium, find_chromium
from support.onnx_models import write_scaler
from support.waiting import PATIENCE, blocked, eventually, in_background

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=PATIENCE * 1000)
pytestmark = pytest.mark.skipif(find_chromium() is None, reason="there is no chromium on PATH")

MARKUP = "<img src=x onerror=alert(1)><b>&amp;</b>"
SECRET = "correct-horse-bättery"


def url_of(daemon):
    return "http://" + daemon.wait_for_log(r"serving HTTP on (\S+)")[1] + "/"


@pytest.fixture(scope="module")  # No longer: Playwright keeps an event loop running in this thread.
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, opens a dialog, or breaks the page's own policy."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        yield page
    assert faults == []


@pytest.mark.slow
def test_it_names_who_waits_and_who_holds_and_asks_no_other_server(page, daemon, jam):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    response = page.goto(url_of(daemon))
    finding = page.locator(".finding")
    expect(finding).to_contain_text(re.compile("queue jobs.*full"))
    expect(finding.locator(".waits")).to_contain_text(f"(pid {jam.producer.pid})")
    expect(finding.locator(".holds")).to_contain_text(f"(pid {jam.holder.pid})")
    expect(page.locator("#clients")).to_contain_text(f"(pid {jam.holder.pid})")
    jam.producer.kill()
    expect(page.locator("#findings")).to_contain_text("Nothing waits.")
    assert all(url.startswith(url_of(daemon)) for url in requests)
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.slow
def test_it_charts_depth_and_rates_and_keeps_a_selection(page, daemon, svc):
    queue = svc.queue("rising")
    page.goto(url_of(daemon))
    page.locator("#queues td.name").select_text()
    rate = page.locator("#queues [data-title='In/s']")
    eventually(lambda: (queue.enqueue(1), re.search("[1-9]", rate.inner_text()))[1])
    points = page.locator("#queues [data-title=Depth] polyline").get_attribute("points").split()
    (x0, y0), (x1, y1) = (map(float, point.split(",")) for point in (points[0], points[-1]))
    assert x0 < x1
    assert y0 > y1
    assert page.evaluate("getSelection().toString()").strip() == "rising"


@pytest.mark.slow
def test_names_with_markup_stay_text_even_on_a_narrow_screen(page, daemon, svc):
    queue = svc.queue(MARKUP)
    blocked(queue, queue.dequeue)
    stream = svc.stream()
    stream.dequeue(queue)
    for name in ("__proto__", "w" * 200, "left\u202eright"):
        svc.queue(name)
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(url_of(daemon))
    for section in ("#findings", "#queues", "#streams"):
        expect(page.locator(section)).to_contain_text(MARKUP)
    expect(page.locator("#queues")).to_contain_text("__proto__")
    expect(page.locator("#queues")).to_contain_text(r"left\u202eright")
    assert page.locator("main img, main b").count() == 0
    too_wide = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
    assert page.locator("html, .card, .rows").evaluate_all(too_wide) == 0


@pytest.mark.slow
def test_it_lists_the_workers_and_who_is_missing_at_a_barrier(page, start_daemon):
    daemon = start_daemon("--http=127.0.0.1:0", "--name=alone")
    with execsvc.connect(daemon.unix) as svc:
        svc.stream().send(1, MARKUP, step=0).result()
        early = in_background(svc.barrier, "start", ["alone", "late"])
        page.goto(url_of(daemon))
        expect(page.locator(".finding")).to_contain_text(re.compile("barrier start.*late had not"))
        expect(page.locator("#facts")).to_contain_text("alone")
        expect(page.locator("#workers")).to_contain_text("alone, the leader, here")
        expect(page.locator("#workers")).to_contain_text(str(svc.stats()["incarnation"]))
        expect(page.locator("#unclaimed [data-title=Key]")).to_have_text(MARKUP)
        expect(page.locator("#unclaimed [data-title=Step]")).to_have_text("0")
        svc.barrier("start", ["alone", "late"], party="late")
        early.result()


def test_it_follows_the_colour_scheme(page, daemon):
    page.goto(url_of(daemon))
    brightness = {}
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        brightness[scheme] = min(map(int, re.findall(r"\d+", colour)))
    assert brightness["dark"] < 50 < 200 < brightness["light"]


@pytest.mark.slow
def test_it_asks_for_the_secret_and_sends_it_only_as_a_header(page, start_daemon):
    secrets = {"EXECSVC_AUTH": SECRET, "EXECSVC_INFERENCE_AUTH": "only-for-inference"}
    daemon = start_daemon("--http=127.0.0.1:0", env=secrets)
    with execsvc.connect(daemon.unix, auth=SECRET) as svc:
        svc.queue("private-name")
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.goto(url_of(daemon))

    def log_in(secret):
        page.get_by_label("Secret").fill(secret)
        with page.expect_response("**/status.json") as answer:
            page.keyboard.press("Enter")
        return answer.value.status

    for wrong, status in (("a-wrong-guess", 401), ("only-for-inference", 403)):
        assert log_in(wrong) == status
        expect(page.get_by_role("alert")).to_contain_text("Refused")
        assert "private-name" not in page.content()
    assert log_in(SECRET) == 200
    expect(page.locator("#queues")).to_contain_text("private-name")
    assert requests[-1].headers["authorization"].startswith("Bearer correct-horse")
    assert not any("horse" in text for text in (page.url, *(each.url for each in requests)))
    assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [
        0,
        0,
        "",
    ]


@pytest.mark.slow
def test_it_says_when_the_daemon_is_gone_and_when_it_is_back(page, restartable):
    page.goto(url_of(restartable))
    expect(page.locator("#state")).to_have_text("live")
    restartable.kill()
    expect(page.locator("#state")).to_have_text("offline")
    expect(page.locator("#notice")).to_contain_text("No daemon answers")
    restartable.restart()
    expect(page.locator("#notice")).to_contain_text("The daemon restarted")
    expect(page.locator("#facts")).to_contain_text(f"pid {restartable.pid}")


@pytest.mark.slow
def test_it_says_when_the_daemon_is_frozen(page, restartable):
    page.goto(url_of(restartable))
    expect(page.locator("#state")).to_have_text("live")
    restartable.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#notice")).to_contain_text("The daemon is not answering")
    restartable.process.send_signal(signal.SIGCONT)
    expect(page.locator("#state")).to_have_text("live")


@pytest.mark.slow
def test_it_shows_a_model_that_hangs_and_a_daemon_that_drains(page, busy_daemon):
    page.goto(url_of(busy_daemon))
    expect(page.locator(".finding")).to_contain_text(re.compile("model endless.*running one call"))
    expect(page.locator("#models [data-title=Running]")).to_have_text("1")
    busy_daemon.process.terminate()
    expect(page.locator("#state")).to_have_text("stopping")


@pytest.mark.slow
def test_pause_holds_the_figures_still(page, daemon, svc):
    page.goto(url_of(daemon))
    page.get_by_role("button", name="Pause").click()
    svc.queue("later")
    page.wait_for_event("response", lambda response: "later" in response.text())
    assert "later" not in page.locator("main").inner_text()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#queues")).to_contain_text("later")


@pytest.fixture
def other_site(tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html><form method=post></form>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.slow
def test_a_page_of_another_origin_cannot_drive_the_daemon(page, other_site, start_daemon, tmp_path):
    model = f"--model=scaler={write_scaler(tmp_path)}"
    daemon = start_daemon("--http=127.0.0.1:0", "--model-control=on", model)
    unload = url_of(daemon) + "v2/repository/models/scaler/unload"
    with execsvc.connect(daemon.unix) as svc:
        svc.model("scaler")
        page.goto(other_site)
        read = "url => fetch(url).then(answer => answer.text(), () => 'unreadable')"
        assert page.evaluate(read, url_of(daemon) + "status.json") == "unreadable"
        # Neither of these two needs the daemon's leave to be sent.
        page.evaluate(
            "url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => {})", unload
        )
        with page.expect_response(unload) as answer:
            page.evaluate("url => Object.assign(document.forms[0], {action: url}).submit()", unload)
        assert answer.value.status == 403
        assert svc.stats()["models"]["scaler"]["state"] == "ready"

        # The same request works from a program, so it was the origin that was refused.
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(unload, b"", PATIENCE).close()
        assert svc.stats()["models"]["scaler"]["state"] != "ready"


@pytest.mark.slow
def test_it_says_that_memory_is_full_and_who_holds_it(page, full_daemon):
    page.goto(url_of(full_daemon))
    expect(page.locator(".finding.refusing")).to_contain_text(
        re.compile(r"limit max_memory.*it is full.*refused 1 call.*\(pid \d+\).* holds ")
    )
