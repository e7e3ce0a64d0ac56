"""An environment as the text of its file."""

import yaml

from dcf.environment.schema import Environment


class _Dumper(yaml.SafeDumper):
    def represent_float(self, data: float) -> yaml.ScalarNode:
        return self.represent_int(int(data)) if data.is_integer() else super().represent_float(data)


_Dumper.add_representer(float, _Dumper.represent_float)


def environment_text(environment: Environment) -> str:
    data = environment.model_dump(mode="json", exclude_defaults=True)
    header = {key: data.pop(key) for key in ("format", "name")}
    return yaml.dump(
        header | data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=100
    )
