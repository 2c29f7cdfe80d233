"""Reads a metrics port as Prometheus does, with its own library's parser."""

import http.client
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import HOST


def get(port, path, method="GET", headers=None):
    """The status and the text."""
    with closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()


class Scrape:
    def __init__(self, port, **options):
        status, self.text = get(port, "/metrics", **options)
        assert status == 200, self.text
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def all(self, name, **labels):
        return [one.value for one in self.samples if one.name == name and labels.items() <= one.labels.items()]

    def __call__(self, name, **labels):
        (value,) = self.all(name, **labels)
        return value
