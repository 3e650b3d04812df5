package schema

import (
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http/httpguts"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string][2]string{
		"30s": {"30s", "PT30S"}, "PT1M0S": {"1m", "PT1M"}, "90m": {"1h30m", "PT1H30M"}, "7d": {"7d", "P7D"}, "P1DT0.25S": {"1d0.25s", "P1DT0.25S"},
		"1500ms": {"1.5s", "PT1.5S"}, "P1M": {"30d", "P30D"}, "0s": {"0s", "PT0S"},
		"Never": {"never", isoNever}, isoNever: {"never", isoNever}, "PT256204778H48M5.4775807S": {"never", isoNever},
	} {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || [2]string{d.String(), d.ISO()} != want {
			t.Errorf("%s is %s and %s (%v), want %v", text, d, d.ISO(), err, want)
		}
	}
	for _, text := range []string{"", "30", "P", "PT", "-1s", "1s1h", "soon"} {
		if err := new(Duration).UnmarshalText([]byte(text)); !errors.Is(err, fault.Invalid) {
			t.Errorf("%q: %v, want a refusal", text, err)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]string{"512": "512B", "256kb": "256KiB", "1024 MiB": "1GiB", "1025K": "1025KiB", "0": "0B", "-1": "", "1.5G": "", "9999999TiB": "", "K": ""} {
		var s Size
		if err := s.UnmarshalText([]byte(text)); (err != nil) != (want == "") || err == nil && s.String() != want {
			t.Errorf("%s is %s (%v), want %q", text, s, err, want)
		}
	}
}

func everyJSONKind() message.Properties {
	return message.Properties{
		{Name: "z", Value: message.String("007 \"é\" 🙂\r\n<")}, {Name: "whole", Value: message.Float(2)}, {Name: "n", Value: message.Int(math.MinInt64)},
		{Name: "big", Value: message.Unsigned(message.KindUint64, math.MaxUint64)}, {Name: "null"}, {Name: "yes", Value: message.Bool(true)},
		{Name: "at", Value: message.Timestamp(time.UnixMilli(1500))}, {Name: "id", Value: message.UUID([16]byte{1})}, {Name: "far", Value: message.Float(math.Inf(1))},
		{Name: "bytes", Value: message.Binary([]byte{0, 255})}, {Name: "char", Value: message.Char('é')},
		{Name: "a b", Value: message.Int(1)}, {Name: "Set-Cookie", Value: message.String("x")}, {Name: "Z", Value: message.String("5")},
	}
}

func TestPropertiesSurviveJSON(t *testing.T) {
	text, err := json.Marshal(Properties(everyJSONKind()))
	var got Properties
	if err = errors.Join(err, json.Unmarshal(text, &got)); err != nil || !reflect.DeepEqual(message.Properties(got), everyJSONKind()) {
		t.Errorf("%s read back as %v, %v", text, got, err)
	}
}

func TestHeadersCarryEveryPropertyAndSteerNothing(t *testing.T) {
	written, received := http.Header{}, http.Header{}
	WriteHeader(written, BrokerProperties{Label: new("größe"), ContentType: new("a\r\nb")}, everyJSONKind())
	for name, values := range written {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) || name == "Set-Cookie" {
				t.Errorf("wrote %q: %q", name, value)
			}
			received.Add(name, value)
		}
	}
	var m message.Message
	if err := ReadHeader(received, &m); err != nil || m.Subject.Text() != "größe" {
		t.Fatalf("read back %+v, %v", m, err)
	}
	for _, p := range everyJSONKind() {
		if got, found := m.Properties.Get(p.Name); !found || got != p.Value {
			t.Errorf("%s came back as %v, want %v", p.Name, got, p.Value)
		}
	}
}

func TestHeadersOfTheProtocolStayOutOfMessages(t *testing.T) {
	header := http.Header{}
	for _, name := range []string{"Authorization", "ServiceBusAuthorization", "Cookie", "Proxy-Authorization", "X-Forwarded-For", "User-Agent", "Accept-Encoding"} {
		header.Set(name, "secret")
	}
	for name, value := range map[string]string{"A": "High", "B": `"5"`, "C": "5", "D": "007", "E": `"Thu, 01 Jan 1970 00:00:01 GMT"`} {
		header.Set(name, value)
	}
	want := message.Properties{
		{Name: "A", Value: message.String("High")}, {Name: "B", Value: message.String("5")}, {Name: "C", Value: message.Int(5)},
		{Name: "D", Value: message.String("007")}, {Name: "E", Value: message.Timestamp(time.Unix(1, 0))},
	}
	var m message.Message
	if err := ReadHeader(header, &m); err != nil || !reflect.DeepEqual(m.Properties, want) {
		t.Errorf("got %v, %v", m.Properties, err)
	}
}

const emulatorFile = `{"UserConfig": {"Logging": {"Type": "Console"}, "Namespaces": [{"Name": "any",
	"Queues": [{"Name": "jobs", "Properties": {"LockDuration": "PT20S", "MaxDeliveryCount": 3, "ForwardTo": "", "requiresSession": true}}],
	"Topics": [{"Name": "news", "Subscriptions": [{"Name": "all", "Rules": []}, {"Name": "some", "Rules": [
		{"Name": "a", "Properties": {"FilterType": "Sql", "SqlFilter": {"SqlExpression": "n > 1"}, "Action": {"SqlExpression": "SET n = 0"}}},
		{"Name": "b", "Properties": {"FilterType": "Correlation", "CorrelationFilter": {"Label": "x", "Properties": {"n": 1}}}}]}]}]}]}}`

func TestEmulatorConfig(t *testing.T) {
	want := `{"entities":[{"kind":"queue","path":"jobs","lock":"20s","maxDeliveries":3,"sessions":true},{"kind":"topic","path":"news"},` +
		`{"kind":"subscription","path":"news/subscriptions/all"},{"kind":"subscription","path":"news/subscriptions/some","rules":[` +
		`{"name":"a","filter":"n \u003e 1","action":"SET n = 0"},{"name":"b","correlation":{"label":"x","properties":{"n":1}}}]}]}`
	for _, file := range []string{emulatorFile, "\uFEFF" + strings.ReplaceAll(emulatorFile, "\n", "\r\n"), want} {
		manifest, err := ReadManifest(strings.NewReader(file))
		if got, _ := json.Marshal(manifest); err != nil || string(got) != want {
			t.Errorf("got %s, %v", got, err)
		}
	}
}

func TestBadManifestsSayWhere(t *testing.T) {
	for file, want := range map[string]string{
		"{\n\"entities\": [,]}": "line 2",
		`{"queues": []}`:        "neither",
		`{"entities": [{}, {"path": "q", "maxDelivery": 1}]}`: `entity 2, "q": json: unknown field "maxDelivery"`,
		`{"entities": [{"path": "q", "lock": "30"}]}`:         "not a duration",
		strings.Replace(emulatorFile, "Label", "Subject", 1):  `unknown field "Subject"`,
		strings.Replace(emulatorFile, "PT20S", "20", 1):       `queue "jobs": LockDuration`,
	} {
		if _, err := ReadManifest(strings.NewReader(file)); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: %v, want %q", file, err, want)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"1d2h3.5s", "P1Y2M3DT4H", "256KiB", `[{"Body": "x"}]`, `{"a": 1.0, "b": {"type": "uint8", "value": "7"}}`, emulatorFile} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var d, short, iso Duration
		if d.UnmarshalText([]byte(text)) == nil && d < Duration(200*365*day) {
			if err := errors.Join(short.UnmarshalText([]byte(d.String())), iso.UnmarshalText([]byte(d.ISO()))); err != nil || short != d || iso != d {
				t.Errorf("%s reads back as %s and %s, %v", d, short, iso, err)
			}
		}
		var size, again Size
		if size.UnmarshalText([]byte(text)) == nil && (again.UnmarshalText([]byte(size.String())) != nil || again != size) {
			t.Errorf("%s reads back as %s", size, again)
		}
		var m message.Message
		_ = ReadHeader(http.Header{"Userproperties": {text}, "Own": {text}}, &m)
		if _, err := json.Marshal(Properties(m.Properties)); err != nil {
			t.Errorf("%v cannot be written: %v", m.Properties, err)
		}
		if batch, err := ParseBatch([]byte(text)); err == nil && len(batch) == 0 {
			t.Error("an empty batch was taken")
		}
		if _, err := ReadManifest(strings.NewReader(text)); err != nil && !errors.Is(err, fault.Invalid) {
			t.Errorf("refused with %v", err)
		}
	})
}
