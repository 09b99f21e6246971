"""Reading a report without a browser."""

import json

from bs4 import BeautifulSoup


class Page:
    def __init__(self, path):
        before, _, rest = path.read_text(encoding="utf-8").partition("</main>")
        self.soup = BeautifulSoup(before, "html.parser")
        data = json.loads(rest.partition('type="application/json">')[2].partition("</script>")[0])
        self.charts, self.nodes = data["charts"], data["nodes"]

    def text(self, selector):
        return " ".join(self.soup.select_one(selector).get_text().split())

    def column(self, key):
        """In the order of the nodes' numbers."""
        return [node[key] for node in sorted(self.nodes, key=lambda node: int(node["name"]))]
