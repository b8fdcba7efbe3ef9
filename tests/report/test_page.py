import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.samples import mixed_table

HTML_LABEL = "<script>document.title = 'ran'</script>"
HTML_COLUMN = '"><img src=x onerror="document.title = 1">'


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs Chromium and its driver (Debian: chromium chromium-driver)")
    options = webdriver.ChromeOptions()
    for argument in ("--headless", "--disable-dev-shm-usage", "--disable-background-networking"):
        options.add_argument(argument)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium's sandbox refuses to run as root
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.mark.parametrize(("model_name", "n_classes"), [("logistic", 2), ("tree", 3)])
def test_the_report_works_offline_and_escapes_labels_and_column_names(cli, browser, tmp_path, model_name, n_classes):
    X, y = mixed_table(n_classes=n_classes)
    X.rename(columns={"size": HTML_COLUMN}).assign(grade=y.replace("a", HTML_LABEL)).to_csv("rows.csv", index=False)
    cli("fit", "rows.csv", "--target", "grade", "--model", model_name, "-o", "m.fclf")
    cli("evaluate", "m.fclf", "rows.csv", "--report", "report.html")

    browser.get((tmp_path / "report.html").as_uri())
    assert browser.title == "m.fclf on rows.csv"
    assert HTML_LABEL in browser.find_element(By.ID, "classes").text
    assert HTML_COLUMN in browser.find_element(By.ID, "model").text
    assert not browser.find_elements(By.CSS_SELECTOR, "script, link, [onerror]")
    pictures = browser.find_elements(By.TAG_NAME, "img")
    names = [picture.get_attribute("alt") for picture in pictures]
    assert names[5:] == ["Importance", "The first splits of the tree" if model_name == "tree" else "Coefficients"]
    assert ("against the rest" in browser.find_element(By.TAG_NAME, "body").text) == (n_classes > 2)
    for picture in pictures:
        assert picture.get_attribute("src").startswith("data:")
        assert picture.get_property("naturalWidth") > 300
    assert not browser.get_log("browser")
