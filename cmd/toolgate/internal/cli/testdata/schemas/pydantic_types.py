"""Prints a tool for each of Pydantic's types, with inputs that Pydantic accepts and inputs that it refuses."""

import collections
import datetime
import decimal
import enum
import fractions
import ipaddress
import json
import os
import pathlib
import re
import uuid
from typing import *

import pydantic
from pydantic import *


class Colour(enum.Enum):
    red = "red"


class Cat(BaseModel):
    kind: Literal["cat"]
    kittens: list["Cat"] = []


class Dog(TypedDict):
    kind: Literal["dog"]
    age: int


class Point(NamedTuple):
    x: int
    y: int


def uuid_of(version):
    return f"123e4567-e89b-{version}2d3-a456-426614174000"


# Each row is a type, its valid values, and values that its schema has the means to refuse.
ROWS = [
    ("bool, StrictBool", [True], [2]),
    ("int, StrictInt", [2**70], [1.5]),
    ("float, StrictFloat, FiniteFloat", [1.5], ["x"]),
    ("str, StrictStr, SecretStr, Secret[str], bytes, StrictBytes, SecretBytes, pathlib.Path", ["a"], [1]),
    ("None", [None], [0]),
    ("Any, JsonValue", [{"a": [None]}], []),
    ("complex", ["1+2j"], [[]]),
    ("decimal.Decimal", [80, 19.99, "80.00", "-.5"], [None]),
    ("condecimal(max_digits=5, decimal_places=2, gt=0)", [1.5, "123.45"], [0]),
    ("fractions.Fraction", ["1/3", "0.25"], ["a/b"]),
    ("PositiveInt, PositiveFloat", [1], [0]),
    ("NegativeInt, NegativeFloat", [-1], [0]),
    ("NonNegativeInt, NonNegativeFloat", [0], [-1]),
    ("NonPositiveInt, NonPositiveFloat", [0], [1]),
    ("conint(le=10, multiple_of=5), confloat(le=10, multiple_of=5)", [10], [15, 7]),
    (r"constr(pattern=r'^\p{Lu}[\w\-]+$'), conbytes(min_length=2)", ["Ab-c"], ["a"]),
    (r"constr(pattern=re.compile(r'(?i)\A(?!x)(?P<c>[a-z])(?P=c)\Z'))", ["Aa"], ["xx", "ab"]),
    ("datetime.date, PastDate, condate()", ["2020-02-29"], ["2021-02-29"]),
    ("FutureDate", ["2999-01-31"], ["soon"]),
    ("datetime.datetime, PastDatetime, AwareDatetime", ["2020-01-31T09:30:00.5+01:00"], ["2020-01-31T25:00:00Z"]),
    ("FutureDatetime", ["2999-01-31T09:30:00Z"], ["soon"]),
    # Its schema demands an offset and the type forbids one, so no value is valid for both.
    ("NaiveDatetime", [], ["soon"]),
    ("datetime.time", ["09:30:00Z"], ["25:00:00Z"]),
    ("datetime.timedelta", ["P1DT2H"], ["soon"]),
    ("uuid.UUID", [uuid_of(4)], ["123e4567"]),
    *[(f"UUID{version}", [uuid_of(version)], [uuid_of(2), "x"]) for version in (1, 3, 4, 5, 6, 7, 8)],
    ("ipaddress.IPv4Address, IPvAnyAddress", ["192.0.2.1"], ["192.0.2.256"]),
    ("ipaddress.IPv6Address", ["2001:db8::1"], ["192.0.2.1"]),
    ("ipaddress.IPv4Interface, IPvAnyInterface", ["192.0.2.1/24"], ["192.0.2.1/33"]),
    ("ipaddress.IPv6Interface", ["2001:db8::1/32"], ["192.0.2.1/24"]),
    ("ipaddress.IPv4Network, IPvAnyNetwork", ["192.0.2.0/24"], ["192.0.2.1/24"]),
    ("ipaddress.IPv6Network", ["2001:db8::/32"], ["2001:db8::1/32"]),
    ("re.Pattern", [r"(?<=a)(?P<b>\d+)"], ["("]),
    ("FilePath", [__file__], [1]),
    ("DirectoryPath", [os.path.dirname(__file__)], [1]),
    ("NewPath", [__file__ + ".new"], [1]),
    ("SocketPath", [], [1]),
    ("ImportString", ["math.pi"], []),
    ("Json", ['{"a": 1}'], [1]),
    ("PaymentCardNumber", ["4242424242424242"], ["4242"]),
    ("ByteSize", ["1.5 KiB", 10], ["KiB", -1]),
    ("Base64Bytes, Base64Str, Base64UrlBytes, Base64UrlStr", ["aGk="], ["a"]),
    ("EmailStr", ["ann@example.com"], ["ann", "@example.com"]),
    ("NameEmail", ["Ann Lee <ann@example.com>", "ann@example.com"], ["Ann Lee"]),
    ("AnyUrl, AnyHttpUrl, HttpUrl", ["https://example.com/a?b=c"], ["example.com"]),
    ("WebsocketUrl, AnyWebsocketUrl", ["wss://example.com"], [""]),
    ("FileUrl", ["file:///a"], ["a"]),
    *[
        (name, [f"{scheme}://user:secret@example.com:1234/0"], ["example"])
        for name, scheme in dict(
            FtpUrl="ftp", PostgresDsn="postgres", CockroachDsn="cockroachdb", AmqpDsn="amqp", RedisDsn="redis", MongoDsn="mongodb",
            KafkaDsn="kafka", NatsDsn="nats", MySQLDsn="mysql", MariaDBDsn="mariadb", ClickHouseDsn="clickhouse", SnowflakeDsn="snowflake",
        ).items()
    ],
    ("Colour, Literal['red', 1]", ["red"], ["Red"]),
    ("Optional[int]", [None, 1], ["x"]),
    ("list[int], Sequence[int], collections.deque[int], tuple[int, ...], conlist(int, max_length=2)", [[1, 2]], [["x"]]),
    ("set[int], frozenset[int], conset(int), confrozenset(int)", [[1, 2]], [["x"]]),
    ("tuple[int, int], Point", [[1, 2]], [[1], [1, "x"], [1, 2, 3]]),
    ("dict[str, int], collections.Counter[str], collections.OrderedDict[str, int], dict[constr(pattern='^r'), int]", [{"red": 1}], [{"red": "x"}]),
    ("dict[Colour, int]", [{"red": 1}], [{"blue": 1}]),
    (
        "Annotated[Cat | Dog, Field(discriminator='kind')]",
        [{"kind": "cat", "kittens": [{"kind": "cat"}]}, {"kind": "dog", "age": 1}],
        [{"kind": "dog"}, {"kind": "cat", "kittens": [{}]}],
    ),
]

# These exports annotate or build other types.
NOT_TYPES = """Strict AllowInfNan EncoderProtocol EncodedBytes EncodedStr Base64Encoder GetPydanticSchema StringConstraints
    Tag Discriminator OnErrorOmit FailFast UrlConstraints validate_email""".split()

covered = set(re.findall(r"\w+", " ".join(types for types, _, _ in ROWS)))
missing = {*pydantic.types.__all__, *pydantic.networks.__all__} - covered - set(NOT_TYPES)
assert not missing, f"these types have no row: {missing}"


def accepts(model, value):
    try:
        model.model_validate_json(json.dumps({"v": value}))
    except ValidationError:
        return False
    return True


tools = []
for types, valid, invalid in ROWS:
    for annotation in eval(f"[{types}]"):
        model = create_model("Input", v=(annotation, ...))
        assert all(accepts(model, v) for v in valid), f"{annotation} refuses one of {valid}"
        assert not any(accepts(model, v) for v in invalid), f"{annotation} accepts one of {invalid}"
        schema = model.model_json_schema()
        refused = list(invalid)
        if annotation is decimal.Decimal and "pattern" in json.dumps(schema):  # later versions state none
            refused += ["eighty", "-.", ""]
        tools.append(dict(description=str(annotation), schema=schema, valid=[{"v": v} for v in valid], invalid=[{"v": v} for v in refused]))
print(json.dumps(tools))
