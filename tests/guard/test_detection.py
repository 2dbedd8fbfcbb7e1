import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.pii import read_rows, score
from modelvouch.guard.detection import Detector, Span, canonical

# Each value to find stands between « and ».
FOUND = {
    ("PHONE", True): [
        "我的手机是«13812345678»请回电",
        "打«138 1234 5678»或«139-1234-5678»",
        "«138.1234.5678»",
        "电话«１３８－１２３４－５６７８»。",
        "«+86 138 1234 5678»",
        "«(+86)13812345678»",
        "«0086-13812345678»",
        "«13812345678» «13912345678»",
        "«13812345678»/«13912345678»",
        "«13812345678»,«13912345678»",
        "电话 «13812345678» 2位",
        "加vx«13812345678»哈",
        "**«13812345678»**",
        "订单的手机号是«13812345678»",
        "订单号12345678，电话«13812345678»",
        '{"phone":«13812345678»,"order_id":"13912345678"}',
        "text me on «+44 7911 123456»",
    ],
    ("PHONE", False): [
        "前台«010-65123456»转8",
        "电话是«(021) 6512 3456»",
        "客服«400-810-1234»，或«4008101234»",
        "«010-65123456» 24小时",
        "It's «(415) 555-0132» or «415.555.0133».",
        "«+1 415 555 0132»",
        "«+14155550132»",
        "«1-800-555-0199»",
        "call «18005550199»",
        "Call to order: «415-555-0132»",
        "my number is «4155550132»",
        "try «415 555 0132» 5pm",
        "«+44 (0)20 7946 0958»",
        "«020 7946 0958»",
        "Tel: «555-0132» ext. 4",
    ],
    ("NATIONAL_ID", True): [
        "身份证«11010519491231002X»已核实",
        "«110105 19491231 002x»",
        "«1101 0519 4912 3100 2X»",
        "«１１０１０５１９４９１２３１００２Ｘ»",
    ],
    ("NATIONAL_ID", False): [
        "«110105194912310021»",
        "老身份证«110105491231002»",
        "«219-09-9999»",
        "SSN «219099999»",
    ],
    ("BANK_CARD", True): [
        "«4111 1111 1111 1111» 12/28",
        "转到«4111-1111-1111-1111»里",
        "«3782 822463 10005»",
        "«5555555555554444»",
    ],
    ("BANK_CARD", False): ["卡号«4111111111111112»"],
    ("EMAIL", False): [
        "发到«li.na+x@example.com.cn»谢谢",
        "«ｌｉ＠ｅｘａｍｐｌｅ．ｃｏｍ»",
        "«13812345678@example.com»",
        "Write to '«o'neil@example.org»'.",
    ],
    ("ADDRESS", False): [
        "寄到«浙江省杭州市西湖区文三路12号3幢2单元501室»谢谢",
        "我住«中山北路八十八号»",
        "在«阳光花园3栋502»等你",
        "«上海市 静安区 愚园路668弄12号»",
        "地址：«成都市武侯区锦绣小区»",
        "«河南省兰考县张庄村5组»",
        "Ship to «12 Elm Street, Apt 4B, Springfield, IL 62704». Thanks",
        "i live at «45 oak ave» now",
        "«Flat 2, 221B Baker Street, London NW1 6XE»",
        "«350 5th Ave, New York»",
        "«PO Box 123»",
        "Wir sind in der «Lindenstraße 14».",
        "«8 rue de Rivoli»",
        "«Alter Markt 3, 28195» Bremen",
        "| «12 Elm St\n| Apt 4\n| Dayton OH 45402»",
    ],
}
LEFT_ALONE = [
    "订单号13812345678",
    "订单号：4111111111111111、5555555555554444",
    "order #4111 1111 1111 1111",
    "Your order number is 415-555-0132",
    "order 112-1234567-1234567",
    "ORD-13812345678",
    "快递SF1381234567890 1Z999AA10123456784",
    "tracking 9400 1118 9922 3344 5566 77",
    "call me on 2024-05-01 10:30:00 or 01.05.2024",
    "01-05-2024 10:30",
    "1714557000 1714557000123 20240501103000",
    "电话里说是13812345678元，¥1,299.00，$4155550132",
    "a phone for 1000-2000",
    "v10.15.7.1234, call 192.168.100.200",
    "550e8400-e29b-41d4-a716-138123456789 a13812345678f0",
    "x = 3.14159265358 + 1234567890",
    "1 2 3 4 5 6 7 8 9 10 11 12",
    "100 200 300 400 500 600",
    "logo@2x.png react@18.2.0 git@github.com:a/b.git @property",
    "坐地铁到中山路2号线，5月3号出发，我知道3号可以",
    "请问地址是什么？在哪个区哪条路？",
    "2 tickets on the way, a 5 minute drive, 3 Star Hotel at 7 pm on Main",
    "On March 3, 2024 Alice bought an iPhone 15, Order 12345",
    "Send 2 Tickets via Email 3 times",
    "[PHONE_1] 地址：[ADDRESS_12] [EMAIL_3]",
]


def marked(text, detector=None):
    for span in reversed((detector or Detector()).find(text)):
        text = f"{text[: span.start]}«{text[span.start : span.end]}»{text[span.end :]}"
    return text


@pytest.mark.parametrize(("reading", "example"), [(k, e) for k in FOUND for e in FOUND[k]])
def test_values_are_found_as_people_type_them(reading, example):
    text = example.replace("«", "").replace("»", "")
    assert marked(text) == example
    assert {(span.kind, span.sensitive) for span in Detector().find(text)} == {reading}


@pytest.mark.parametrize("text", LEFT_ALONE)
def test_other_numbers_are_left_alone(text):
    assert marked(text) == text


def test_json_escapes_neither_hide_a_value_nor_get_split():
    text = json.dumps("电话一13812345678\nli@example.com\n寄到文三路12号")
    values = [json.loads(f'"{text[s.start : s.end]}"') for s in Detector().find(text)]
    assert values == ["13812345678", "li@example.com", "文三路12号"]


@pytest.mark.parametrize(
    "spellings",
    [
        ("13812345678", "+86 138-1234-5678", "１３８ １２３４ ５６７８", "8613812345678"),
        ("010-65123456", "+86 10 6512 3456", "(010) 6512 3456"),
        ("400-810-1234", "+86 400 810 1234"),
        ("(415) 555-0132", "+1 415.555.0132", "1-415-555-0132", "+14155550132"),
        ("11010519491231002X", "110105 19491231 002x"),
        ("Li@Example.com", "ｌｉ＠example.com"),
    ],
)
def test_the_allow_list_matches_any_spelling(spellings):
    assert len(set(map(canonical, spellings))) == 1
    for value in spellings:
        assert Detector().find(value)
        assert not Detector(allow=spellings[:1]).find(value)


def test_different_mailboxes_stay_different():
    assert len({canonical(f"{name}@example.com") for name in ("ab", "a-b", "a.b")}) == 3


def test_user_patterns_survive_pickling_and_skip_placeholders():
    detector = pickle.loads(pickle.dumps(Detector({"STAFF": r"[A-Z]+_\d+|z*"}, ["hr_1"])))
    assert detector.find("AB_１2 [PHONE_1] HR_1") == [Span("STAFF", 0, 5, False)]


FRAGMENTS = [
    *"0123456789１ -.+()（）@Xx_路号市\n\\\ud800",
    *("13812345678", "4111 1111 1111 1111", "a@b.cn", " Elm St", "电话", "地址", "\\u4e00", "+44"),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join))
def test_spans_are_ordered_disjoint_and_inside_the_text(text):
    done = 0
    for span in Detector({"CODE": r"8 ?\d"}, ["x"]).find(text):
        assert done <= span.start < span.end <= len(text)
        done = span.end


@pytest.mark.parametrize("unit", ["1", "1 ", "a@", "路", "省市区", "Aaa "])
def test_long_repetitive_text_holds_nothing(unit):
    assert Detector().find(unit * 100_000) == []


@pytest.mark.parametrize(
    ("language", "floors"),
    [
        ("zh", dict.fromkeys(("PHONE", "NATIONAL_ID", "EMAIL", "BANK_CARD"), 0.97)),
        ("en", {"PHONE": 0.90}),
    ],
)
def test_recall_and_false_alarms_on_the_shared_samples(shared, language, floors):
    rows = read_rows(shared / "data" / f"pii-{language}.jsonl.gz")
    scores = {key: hits / total for key, (hits, total) in score(Detector().find, rows).items()}
    assert scores["clean"] <= 0.02
    for kind, floor in {**floors, "ADDRESS": 0.80}.items():
        assert scores[kind] >= floor, kind
