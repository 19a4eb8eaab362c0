from http.client import HTTPConnection
from urllib.parse import urlsplit

from playwright.sync_api import expect

from driftwarden.schemas.outputs import Reject
from tests.browser import chromium, opened
from tests.kafka.readers import Command, Outputs
from tests.outputs import alert, diagnosis, status

ODD = "<b>fan & 1/2?#</b>"


def test_the_page_follows_the_plant_and_never_shows_the_past_as_the_present(kafka, tmp_path):
    outputs = Outputs(kafka)
    outputs.send(status(), status(ODD, age=3597))
    config = 'bridges.stale_after = "1h"'
    with (
        Command(kafka, tmp_path, "dashboard", "--port", 0, config=config) as command,
        chromium() as browser,
        opened(browser, command.wait_to_say(r"http://127\.0\.0\.1:\d+/"), 2000) as page,
    ):
        pumps = page.locator("#fleet tr", has_text="pump")
        expect(pumps).to_contain_text("Healthy")
        outputs.send(alert("a"), alert("a"), diagnosis(100, ("leak",)), status(state="fault", fault="leak"))
        outputs.send(alert("o", "*", kind="silence", assets=["x", "y", "z"]), Reject("no time", "in", 0, 7))
        outputs.send(status(replay=True), replay=True)
        expect(pumps.locator(".pill")).to_have_text(["Fault", "Healthy", "Replay"])
        expect(page.locator("#recent tbody tr")).to_have_count(2)
        expect(page.locator("#banners")).to_contain_text("Outage since")
        expect(page.locator("#banners")).to_contain_text("not the live plant")
        expect(page.locator("#rejects")).to_contain_text("in, partition 0, offset 7")
        pumps.first.get_by_role("link").click()
        expect(page.get_by_role("figure", name="Fault set over time")).to_contain_text("leak")
        page.get_by_role("link", name=ODD).click()
        expect(page.locator("#asset .heading")).to_have_text(f"{ODD}Stale")

        def answer(method, path, **headers):
            connection = HTTPConnection(urlsplit(page.url).netloc)
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

        assert [answer("GET", "/fleet.json"), answer("GET", "/asset.json?asset=none")] == [200, 404]
        assert [answer("POST", "/"), answer("GET", "/fleet.json", Host="plant.example")] == [501, 403]

        command.stop()
        expect(page.locator("#banners")).to_contain_text("does not answer")
        expect(page.locator("#fleet")).not_to_contain_text("Healthy")
