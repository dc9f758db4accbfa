import re
from pathlib import Path

from faultwatch.app.cli import main
from faultwatch.app.db.database import Database
from faultwatch.app.runtime import Runtime
from faultwatch.app.schemas import AssetSettings, SensorChange
from faultwatch.app.server import create_app
from faultwatch.app.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
TEXT = "\n".join(page.read_text() for page in PAGES)


def test_every_setting_command_and_route_is_documented(tmp_path):
    app = create_app(Runtime(Database(str(tmp_path / "unused.db")), Settings())).app
    names = [f"FAULTWATCH_{name.upper()}" for name in Settings.model_fields]
    names += [f"`{name}`" for name in (*AssetSettings.model_fields, *SensorChange.model_fields)]
    names += [
        f"faultwatch {name} {sub}".strip()
        for name, c in main.commands.items()
        for sub in getattr(c, "commands", [""])
    ]
    names += [
        f"{method.upper()} {path}"
        for path, methods in app.openapi()["paths"].items()
        for method in methods
    ]
    assert [name for name in names if name not in TEXT] == []


def test_every_link_leads_to_a_file():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
