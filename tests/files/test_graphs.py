import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowshap as fs

EDGES = {("Age", "Systolic BP"), ("Age", "Größe"), ("Größe", "hours-per-week")}

NODES, PAIRS = ["Age", "Systolic BP", "Größe", "hours-per-week"], [(0, 1), (0, 2), (2, 3)]
GRAPHML = (
    '<?xml version="1.0" encoding="koi8-r"?>\n'  # which must not count
    '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    '<key id="k" for="node" attr.name="name" attr.type="string"/>'
    '<graph edgedefault="directed">{}</graph></graphml>'
)

FORMATS = {
    "plain": "# notes\nAge -> Systolic BP, Größe  # why\n\nhours-per-week <- Größe\n",
    "plain chain": 'Age→Größe-->"hours-per-week"; Age => Systolic  BP;',
    "plain list": "```\n- Age -> Systolic BP\n- Age -> Größe -> hours-per-week\n```",
    "causal-learn text": "Graph Nodes:\nAge;Größe\n\nGraph Edges:\n1. Age --> Systolic BP\n"
    "2. Age --> Größe\n3. Größe --> hours-per-week\n",
    "dot": '/* c */ strict digraph "my graph" { Age [label="Years"]; Age -> {"Systolic BP" Größe}\n'
    'subgraph cluster_0 { "hours-per-week" -> Größe [dir=back] }\n'
    'Größe -> "Systolic BP" [style=invis] }',
    "numbered dot": 'digraph { 0 [label=Age]; 1 [label="Systolic BP"]; 2 [label="Größe"];\n'
    '3 [label="hours-per-week"]; 0 -> 1 [dir=both, arrowtail=none]; 0 -> 2 -> 3; 0 -> 2 }',
    "dagitty": 'dag {\nbb="0,0,1,1"\nAge [exposure,pos="-1.2,0.5"]\n'
    'Age -> { "Systolic BP" Größe } [pos="1,2"]\nhours-per-week <- Größe\n}',
    "gml": 'Creator "x"\ngraph [ directed 1 node [ id 0 label "Age" ] node [ id "Systolic BP" ]\n'
    'node [ id 2 label "Größe" ] node [ id 3 label "hours-per-week" ]\n'
    'edge [ source 0 target "Systolic BP" ] edge [ source 0 target 2 ]\n'
    "edge [ source 2 target 3 ] ]",
    "dagitty with a header": 'strict dag G { graph [bb="0,0,1,1"] /* -> x */\n'
    'Age->{"Systolic BP" Größe} Größe->hours-per-week }',
    "dagitty as a digraph": 'digraph { "Systolic BP" <- Age -> Größe -> hours-per-week }',
    "dagitty in R": "g <- dagitty('dag { \"Systolic BP\" <- Age -> Größe -> hours-per-week }')",
    "igraph gml": 'Creator "igraph version 1.0.0"\nVersion 1\ngraph\n[\ndirected 1\n'
    + "".join(f'node [ id {i} name "{n}" label "shown" ]\n' for i, n in enumerate(NODES))
    + "".join(f"edge [ source {a} target {b} weight NaN ]\n" for a, b in [*PAIRS, PAIRS[0]])
    + "]",
    "igraph dot": "/* Created by igraph 1.0.0 */\ndigraph {\n"
    + "".join(f'{i} [ name="{name}" ];\n' for i, name in enumerate(NODES))
    + "".join(f"{a} -> {b};\n" for a, b in PAIRS)
    + "}",
    "igraph graphml": GRAPHML.format(
        "".join(f'<node id="n{i}"><data key="k">{n}</data></node>' for i, n in enumerate(NODES))
        + "".join(f'<edge source="n{a}" target="n{b}"/>' for a, b in PAIRS)
    ),
    "networkx graphml": GRAPHML.format(
        "".join(f'<node id="{name}"><data key="k">shown</data></node>' for name in NODES)
        + "".join(f'<edge source="{a}" target="{b}"/>' for a, b in sorted(EDGES))
    ),
    "edge list": "Our edges\nweight; To; From\n1,5;Systolic BP;Age\n;;\n2;Größe;Age\n"
    "3;hours-per-week;Größe\n",
    "bare edge list": "Age,Systolic BP\nAge,Größe\nGröße,hours-per-week\n",
}


@pytest.mark.parametrize("text", FORMATS.values(), ids=FORMATS)
def test_each_format_as_text_and_as_a_file(tmp_path, text):
    assert set(fs.read_graph(text).edges) == EDGES
    for encoding in ("utf-8", "utf-8-sig", "utf-16", *["cp1252"] * ("→" not in text)):
        (tmp_path / "graph").write_text(text, encoding, newline="\r\n")
        assert set(fs.read_graph(tmp_path / "graph").edges) == EDGES


def test_groups_and_mechanisms():
    text = 'Age -> Blood pressure\ngroup Blood pressure: Systolic, "Diastolic, mean"\nAge -> a, b'
    graph = fs.read_graph(text, groups={"Both": ["a", "b"]}, mechanisms="linear")
    assert graph.groups == {"Blood pressure": ("Systolic", "Diastolic, mean"), "Both": ("a", "b")}
    assert graph.parents("Diastolic, mean") == ["Age"]
    assert set(graph.mechanisms.values()) == {"linear"}


def test_a_node_may_be_called_graph():
    assert fs.read_graph('dag { graph [bb="0"] a -> graph [pos="1"] }').edges == [("a", "graph")]


@pytest.mark.parametrize("text", ["digraph { a -> b; c }", "dag { a -> b c }"])
def test_a_node_without_edges_is_kept(text):
    assert fs.read_graph(text).nodes == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a -> b\nb > c", "Line 2 .*'b > c'"),
        ("a -> b\n\nb ->", "Line 3 .* name is missing"),
        ('a -> "b', "Line 1 .* quotes"),
        ("a -> b -> c -> a", "cycle: "),
        ("age,parent\nparent,child\nchild,score\n", "Row 2 .* its header or an edge"),
        ("group g: a\ngroup g: b", "already a group"),
        ("digraph { Sepal.Length -> b }", "not valid DOT"),
        ("dag { a ->\n}", "Line 2 .* unexpected '}'"),
        ("dag { a -> b", "closing brace"),
        ("graph [ directed 1 edge [ source 0 ] ]", "not valid GML"),
        ("cause,effect\na,b\nb,c,d\n", "Row 3"),
        ("digraph { 0 [label=a]; 1 [label=a]; 0 -> 2 }", "Duplicate names .* 'a'"),
        ("<graphml><graph></graphml>", "not valid GraphML"),
        ("cause,weight\na,1\n", "Call its columns"),
        ("# nothing\n", "empty"),
        ("nowhere.dot", "does not exist"),
        ([("a", "b")], "go to CausalGraph"),
        ("graph [ node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 ] ]", "`directed 1`"),
        ("forbidden: a -- b\n", "forbidden: cause -> effect"),
        ("node,tier\na,early\n", "Number the tiers"),
        (",a,b\na,1,0.3\nb,0.3,1\n", "its own cause"),
        (",a,b,c\na,0,2,0\nb,3,0,0\nc,0,0,0\n", "2 from 'a' to 'b' and 3 back"),
        (",a,b,c\na,0,1,0\nb,0,0,0\nd,0,0,0\n", "differ in 'c', 'd'"),
        (",a,b,c\na,0,1,x\nb,0,0,1\nc,0,0,0\n", "no adjacency matrix"),
        ("cause,effect,kind\na,b,forbiden\n", "Did you mean 'forbidden'"),
        ("*Vertices 2\n*Arcs\n1 3\n", "Line 3 of the Pajek"),
        pytest.param("a -> b\n" * 2_000_000, "the limit is", id="too long"),
    ],
)
def test_errors_name_the_place(source, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.read_graph(source)


STARTS = ["", "dag {", "digraph {", "graph [ directed 1 ", "cause,effect\n", "group "]
PIECES = ["a", "b", "%c", "1", "->", "<-", "--", "node", "id", "label", "\0", *'{}}[]",;:=#\\ \n']


@settings(max_examples=400)
@given(
    st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14)
)
def test_any_text_gives_a_graph_or_a_clear_error(start, pieces):
    try:
        graph = fs.read_graph(start + "".join(pieces) + "\n")
    except fs.FlowshapError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert graph.nodes
    assert fs.read_graph("digraph { x -> y }").edges == [("x", "y")]  # nothing lingers in Graphviz


NAMES = st.text(
    st.characters(categories=["Lu", "Nd", "Ps", "Pd"], include_characters="#,;>"), min_size=1
)


@given(st.lists(NAMES.filter(str.isascii), min_size=2, max_size=5, unique=True))
def test_quotes_keep_any_name(names):
    chain = " -> ".join(f'"{name}"' for name in names)
    for text in (chain, f"dag {{ {chain} }}"):
        assert fs.read_graph(text).nodes == names
