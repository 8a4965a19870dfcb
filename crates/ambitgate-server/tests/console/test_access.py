"""Who gets in, what each role is shown, and what another site can do."""

import contextlib
import functools
import http.server
import os
import pty
import re
import subprocess
import threading

from playwright.sync_api import expect
from reading import sign_in
from scene import BINARY, SERVE


def tabs(page):
    return page.get_by_role("navigation").get_by_role("link")


def session_of(page):
    return page.evaluate("JSON.parse(Object.values(sessionStorage)[0])")


@contextlib.contextmanager
def other_site(folder):
    """Serves a folder on another port, which is another origin."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_link_signs_in_once_and_is_in_no_request(scene, page, new_page):
    with scene.serving("console") as announced:
        secret, asked = announced["link"].partition("#sign-in=")[2], []
        page.on("request", lambda request: asked.append(request.url.partition("#")[0]))
        page.goto(announced["link"])
        expect(tabs(page)).to_have_text(["Approvals", "Leases", "Freshness", "Evidence", "Uses"])
        assert not any(secret in url for url in [page.url, *asked])
        assert page.context.cookies() == []
        page.reload()
        expect(tabs(page)).to_have_count(5)

        stranger = new_page()
        stranger.goto(announced["link"])
        expect(stranger.get_by_role("alert")).to_contain_text("The link has been used")
        expect(stranger.get_by_role("alert")).to_contain_text("restart `ambitgate console`")

        session, new_tab = session_of(page), page.context.new_page()
        new_tab.goto(announced["url"])
        new_tab.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.request.post(f"{announced['url']}/v1/lease/list", headers=session).status == 401


def test_a_killed_console_leaves_nothing_that_signs_in(scene, page):
    with scene.serving("console") as announced:
        page.goto(announced["link"])
        expect(tabs(page)).to_have_count(5)
        session = session_of(page)
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    assert scene.run("token", "list") == []
    for command in (["console"], SERVE):
        with scene.serving(*command) as again:
            assert page.request.post(f"{again['url']}/v1/lease/list", headers=session).status == 401


def test_enter_in_the_terminal_prints_another_link(scene, page):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(BINARY, [BINARY, "console", "--role", "approver"], scene.env)
    try:
        with open(terminal, closefd=False) as lines:
            links = (it[0] for line in lines if (it := re.search(r"http\S+", line)))
            first = next(links)
            os.write(terminal, b"\n")
            second = next(links)
        assert first != second
        page.goto(second)
        expect(tabs(page)).to_have_text(["Approvals"])
    finally:
        os.write(terminal, b"\x03")
        assert os.waitpid(pid, 0)[1] == 0
        os.close(terminal)


def test_console_refuses_to_stand_in_for_a_server(scene):
    with scene.serving(*SERVE) as server:
        scene.env["AMBITGATE_TOKEN"] = scene.token("admin")["token"]
        refused = scene.command("console", "--url", server["url"], stderr=subprocess.PIPE)
        assert "a server has its own console" in refused.communicate(timeout=120)[1]


def test_each_role_sees_only_what_it_can_do(scene, page):
    lease = scene.lease("support agent", "Settle refund requests.")
    scene.run(*scene.refund(lease, '"a secret"'), status=3)
    approver, auditor, retriever = map(scene.token, ("approver", "auditor", "retriever"))
    with scene.serving(*SERVE) as server:
        page.goto(server["url"])
        sign_in(page, "ambit_wrong")
        expect(page.get_by_role("alert")).to_contain_text("The token is unknown")

        sign_in(page, retriever["token"])
        expect(page.get_by_text("The retriever role has no such view")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()

        sign_in(page, approver["token"])
        expect(tabs(page)).to_have_text(["Approvals"])
        expect(page.get_by_role("article")).to_contain_text("a secret")
        scene.run("token", "revoke", approver["id"])
        expect(page.get_by_role("alert")).to_contain_text("was revoked")

        sign_in(page, auditor["token"])
        expect(page.get_by_role("article")).to_contain_text("Only approvers see the arguments")
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)
        page.get_by_role("link", name="support agent").click()
        expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
        expect(page.get_by_role("button", name="Revoke")).to_have_count(0)


def test_another_site_can_neither_frame_it_nor_act_through_it(scene, page, console, tmp_path):
    lease = scene.lease("worker", "Do the work.")
    url, session = page.url.partition("#")[0], session_of(page)
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "index.html").write_text(f'<iframe src="{url}"></iframe>')
    revoke = """async ([url, lease_id, options]) => {
        const body = JSON.stringify({ lease_id, reason: "forged" });
        const request = { method: "POST", body, credentials: "include", ...options };
        return fetch(`${url}v1/lease/revoke`, request).then((it) => it.status, () => "blocked");
    }"""
    with other_site(tmp_path / "site") as site:
        other = page.context.new_page()
        other.goto(site)
        assert [frame.url for frame in other.frames[1:]] == ["chrome-error://chromewebdata/"]
        assert other.evaluate(revoke, [url, lease, {"mode": "no-cors"}]) == 0
        assert other.evaluate(revoke, [url, lease, {"headers": session}]) == "blocked"

        rebound = url.replace("127.0.0.1", "rebound.test")
        other.goto(rebound)
        if scene.deployment:
            expect(other.get_by_label("Token")).to_be_visible()
            assert other.evaluate(revoke, [rebound, lease, {}]) == 401
        else:
            assert other.reload().status == 403
            assert other.evaluate(revoke, [rebound, lease, {"headers": session}]) == 403
    assert scene.run("lease", "show", lease)["status"] == "live"
    assert page.evaluate(revoke, [url, lease, {"headers": session}]) == 200


def test_the_policy_stops_markup_even_if_a_script_were_to_write_it(new_page, scene):
    with scene.serving(*SERVE) as server:
        page = new_page()
        page.goto(server["url"])
        write = "() => { try { document.body.innerHTML = '<b>' } catch (it) { return it.name } }"
        assert page.evaluate(write) == "TypeError"
        with other_site(scene.folder) as site:
            reach = "(url) => fetch(url, { mode: 'no-cors' }).then(() => 'sent', () => 'blocked')"
            assert page.evaluate(reach, site) == "blocked"
