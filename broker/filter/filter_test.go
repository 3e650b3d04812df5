package filter

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

const sampleUUID = "03020100-0504-0706-0809-0a0b0c0d0e0f"

func sample() *message.Message {
	m := &message.Message{ID: message.UUID(uuid.MustParse(sampleUUID)), Subject: message.String("order"), TTL: time.Hour}
	m.EnqueuedAt = time.UnixMilli(2e12)
	for name, value := range map[string]message.Value{
		"colour": message.String("red"), "n": message.Signed(message.KindInt32, 7), "u": message.Unsigned(message.KindUint32, 5),
		"price": message.Float(1.5), "rush": message.Bool(true), "nothing": {}, "id": m.ID, "a.b]": message.Symbol("it's"),
		"lines": message.String("a\nb"), "rate": message.String("5%"), "größe": message.Int(1), "at": message.Timestamp(time.UnixMilli(1e12)),
	} {
		m.Properties.Set(name, value)
	}
	return m
}

func sqlRule(text string) Spec { return Spec{Name: "r", Filter: Filter{SQL: &SQL{Text: text}}} }

func mustCompile(t testing.TB, spec Spec) *Rule {
	t.Helper()
	rule, err := Compile(spec)
	if err != nil {
		t.Fatalf("%+v: %v", spec.Filter.SQL, err)
	}
	return rule
}

func TestFilters(t *testing.T) {
	outcomes := map[string][]string{
		"true": {
			"1=1", "colour = 'red'", "USER.Colour <> 'Red'", "n != 8 and not n < 7", "n >= 7.0 AND n <= 7", "u = 5 AND u > -1",
			"1 + 2 * 3 = 7", "(1 + 2) * 3 = 9", "((n) = 7)", "7 / 2 = 3", "-7 / 2 = -3", "-7 % 3 = -1", "7 / 2.0 = 3.5", "1.0 / 0 > 1e300",
			"--n = 7", "n-1 = 6", "-9223372036854775808 < 0", "1.5E-1 * 10 = price", "colour + 1 = 'red1'", "'' + rush = 'True'",
			"[a.b]]] = 'it''s'", `user."a.b]" LIKE 'it_s'`, "GRÖßE = 1", "rush = TRUE", "p('col' + 'our') = 'red'", "newid() <> NEWID()",
			"NULL = NULL", "nothing = NULL", "sys.To <> 'x'", "sys.To IS NULL", "absent IS NULL", "n IS NOT NULL", "nothing NOT IN ('x')",
			"EXISTS(nothing)", "EXISTS(sys.To)", "NOT EXISTS(Label)", "nothing NOT LIKE '%'", "colour IN (NULL, 'red', 1)",
			"absent = 1 OR 1 = 1", "NOT (absent = 1 AND 1 = 0)", "1 = 1 OR colour > 1", "colour LIKE 'r%'", "rate LIKE '5!%' ESCAPE '!'",
			"colour LIKE colour", "n LIKE '7'", "sys.label = 'order'", "sys.DeliveryCount = 1", "at < sys.EnqueuedTimeUtc",
			"sys.MessageId = '" + sampleUUID + "'", "id = '" + strings.ToUpper(sampleUUID) + "'", "at + sys.TimeToLive > at",
			"sys.ExpiresAtUtc > at", "sys.ScheduledEnqueueTimeUtc IS NOT NULL",
		},
		"false": {
			"1=0", "colour = 'Red'", "colour = NULL", "colour LIKE 'R%'", "colour LIKE 'r.d'", "lines LIKE 'a%'", "nothing > 1",
			"colour LIKE 'r!%' ESCAPE '!'", "n IN (1, 2)", "absent = 1 AND 1 = 0", "nothing + 1 = 1", "1 = 0 AND colour > 1",
		},
		"unknown": {
			"absent = 1", "absent <> 1", "NOT absent = 1", "absent + 1 > 'a'", "absent LIKE '%'", "absent NOT IN (1)", "n IN (absent)",
			"absent = 1 OR 1 = 0", "absent = 1 AND 1 = 1", "-absent = 1", "p('sys.Label') = 'order'", "colour LIKE absent",
		},
		"error": {
			"colour > 'a'", "colour = 1", "rush = 1", "rush > FALSE", "colour > 1 OR 1 = 1", "1 / 0 = 1", "n % 0 = 1", "id = 'x'",
			"9223372036854775807 + 1 > 0", "-9223372036854775808 - 1 > 0", "4294967296 * 4294967296 > 0", "-9223372036854775808 / -1 > 0",
			"-1 * -9223372036854775808 > 0", "-colour = 1", "colour * 2 = 1", "colour IN (1, 'red')", "at = '2001-09-09'", "p(1) = 1",
		},
	}
	for want, filters := range outcomes {
		for _, text := range filters {
			rule := mustCompile(t, sqlRule(text))
			result, err := rule.condition.test(sample())
			got := map[truth]string{yes: "true", no: "false", unknown: "unknown"}[result]
			if err != nil {
				got = "error"
			}
			if matched, _ := rule.Match(sample()); got != want || matched != (want == "true") {
				t.Errorf("%s is %s (%v, match %t), want %s", text, got, err, matched, want)
			}
		}
	}
}

func TestRefusalsGiveThePosition(t *testing.T) {
	for _, c := range []struct {
		text         string
		line, column int
		says         string
	}{
		{"", 1, 1, "found the end"},
		{"colour = 'red", 1, 10, "never closed"},
		{"größe = 1 AND\r\n  b == 2", 2, 6, "expected a value"},
		{"(a = 1", 1, 7, "expected )"},
		{"a = 1 b = 2", 1, 7, "expected an operator"},
		{"a = 1 AND rush", 1, 11, "not a condition"},
		{"TRUE", 1, 1, "not a condition"},
		{"(a = 1) + 1 = 2", 1, 2, "not a condition"},
		{"sys.Subject = 'x'", 1, 5, "Label"},
		{"a.b = 1", 1, 1, "scope"},
		{"upper(a) = 'A'", 1, 1, "no function"},
		{"newid(1) = a", 1, 7, "expected )"},
		{"a + 1 IS NULL", 1, 1, "only to a property"},
		{"a IN ()", 1, 7, "expected a value"},
		{"a LIKE 1", 1, 8, "single quotes"},
		{"a NOT = 1", 1, 7, "IN or LIKE"},
		{"a = 1.", 1, 5, "not a number"},
		{"a = 1e", 1, 5, "not a number"},
		{"a = 9223372036854775808", 1, 5, "64 bits"},
		{"a = @p", 1, 5, "no value"},
		{"a # 1", 1, 3, "no meaning"},
		{strings.Repeat("(", 500) + "1=1" + strings.Repeat(")", 500), 1, MaxDepth + 2, "nested"},
	} {
		_, err := Compile(sqlRule(c.text))
		syntax, ok := errors.AsType[*SyntaxError](err)
		if !ok || !errors.Is(err, fault.Invalid) || syntax.Line != c.line || syntax.Column != c.column || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.40q: %v; want line %d, column %d and %q", c.text, err, c.line, c.column, c.says)
		}
	}
}

func TestRefusedRules(t *testing.T) {
	action := func(text string) Spec { return Spec{Name: "r", Action: &SQL{Text: text}} }
	for i, spec := range []Spec{
		{}, {Name: "a/b"}, {Name: "$x"}, {Name: strings.Repeat("n", MaxNameLength+1)},
		sqlRule("a = '" + strings.Repeat("x", MaxLength) + "'"),
		{Name: "r", Filter: Filter{Correlation: &Correlation{}}},
		{Name: "r", Filter: Filter{Correlation: &Correlation{To: strings.Repeat("x", MaxValueBytes)}}},
		{Name: "r", Filter: Filter{False: true, SQL: &SQL{Text: "1=1"}}},
		{Name: "r", Filter: Filter{SQL: &SQL{"1=1", message.Properties{{Name: "@unused"}}}}},
		action(""), action("; SET a = 1"), action("SET a = 1;;"), action("SET a = 1 = 1"), action("SET sys.Size = 1"), action("SET a"),
	} {
		if _, err := Compile(spec); !errors.Is(err, fault.Invalid) {
			t.Errorf("rule %d: %v, want a refusal", i, err)
		}
	}
}

func TestParametersKeepTheirType(t *testing.T) {
	parameters := message.Properties{{Name: "@When", Value: message.Timestamp(time.UnixMilli(1e12))}, {Name: "@like", Value: message.String("r%")}}
	rule := mustCompile(t, Spec{Name: "r", Filter: Filter{SQL: &SQL{"at = @when AND colour LIKE @like", parameters}}})
	if matched, err := rule.Match(sample()); !matched {
		t.Errorf("no match: %v", err)
	}
}

func TestCorrelation(t *testing.T) {
	with := func(name string, value message.Value) *Correlation {
		return &Correlation{Label: "order", Properties: message.Properties{{Name: name, Value: value}}}
	}
	for c, want := range map[*Correlation]bool{
		{MessageID: sampleUUID}: true, {Label: "Order"}: false, {Label: "order", To: "x"}: false,
		with("u", message.Float(5)): true, with("n", message.Int(7)): true, with("n", message.String("7")): false,
		with("nothing", message.Value{}): true, with("absent", message.Value{}): false,
	} {
		if got, err := mustCompile(t, Spec{Name: "r", Filter: Filter{Correlation: c}}).Match(sample()); got != want || err != nil {
			t.Errorf("%+v: %t, %v; want %t", c, got, err, want)
		}
	}
}

func TestActions(t *testing.T) {
	for _, c := range []struct {
		action, then string
		fails        bool
	}{
		{"SET a = 1; SET b = a + 1;", "b = 2 AND RuleName = 'r'", false},
		{"SET a = 1 REMOVE Colour REMOVE absent", "NOT EXISTS(colour)", false},
		{"SET n = 2.5; SET u = '9'; SET colour = 5; SET rush = 'false'; SET price = 2", "n = 2 AND u = 9 AND colour = '5' AND rush = FALSE AND price / 4 = 0.5", false},
		{"SET n = absent; SET a = NULL", "n = NULL AND EXISTS(a)", false},
		{"SET sys.Label = 5; SET sys.To = 'x'; SET sys.To = NULL", "sys.Label = '5' AND sys.To = 'x'", false},
		{"SET sys.TimeToLive = '1.02:30:00'; SET ttl = sys.TimeToLive", "ttl = '1.02:30:00'", false},
		{"SET sys.ScheduledEnqueueTimeUtc = '2001-09-09T01:46:40Z'", "sys.ScheduledEnqueueTimeUtc = at", false},
		{"SET a = 1; SET n = 9999999999; SET b = 1", "a = 1 AND n = 7 AND b IS NULL", true},
		{"SET u = -1", "u = 5", true},
		{"SET n = 'text'", "n = 7", true},
		{"SET id = 'abc'", "id = sys.MessageId", true},
		{"SET sys.TimeToLive = 5", "'' + sys.TimeToLive = '01:00:00'", true},
		{"REMOVE sys.Label", "sys.Label = 'order'", true},
		{"SET s = 'ab'" + strings.Repeat(";SET s=s+s", 60), "s LIKE 'ab%'", true},
	} {
		original := sample()
		before := string(original.Append(nil))
		changed, err := mustCompile(t, Spec{Name: "r", Action: &SQL{Text: c.action}}).Apply(original)
		if (err != nil) != c.fails {
			t.Errorf("%.60s: error %v", c.action, err)
		}
		if holds, err := mustCompile(t, sqlRule(c.then)).Match(changed); !holds {
			t.Errorf("after %.60s, %s does not hold (%v)", c.action, c.then, err)
		}
		if string(original.Append(nil)) != before {
			t.Errorf("%.60s changed the original", c.action)
		}
	}
}

func FuzzCompile(f *testing.F) {
	f.Add("colour IN ('red', 'blue') AND (n + -1.5e3) % 2 >= u OR NOT [a.b]]] LIKE 'x!_%' ESCAPE '!'")
	f.Add("colour = 'red' AND EXISTS(sys.To) AND p('n') <> newid() AND nothing IS NOT NULL")
	f.Add("SET sys.TimeToLive = '1.02:03'; SET n = price * 2 REMOVE user.\"rush\"")
	f.Fuzz(func(t *testing.T, text string) {
		for _, spec := range []Spec{sqlRule(text), {Name: "r", Action: &SQL{Text: text}}} {
			rule, err := Compile(spec)
			if err != nil {
				if !errors.Is(err, fault.Invalid) {
					t.Fatalf("refused with %v", err)
				}
				continue
			}
			if changed, _ := rule.Apply(sample()); changed == nil {
				t.Fatal("Apply returned no copy")
			}
			checkIndex(t, []*Rule{rule}, sample())
		}
	})
}
