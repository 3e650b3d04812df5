package strictjson_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/halfway/internal/strictjson"
	"example.com/halfway/internal/testbed/assert"
)

func TestNothingIsPassedOver(t *testing.T) {
	type Settings struct {
		Count *int `json:"count"`
	}
	for text, want := range map[string]string{
		" {\"count\": 5}\r\n":  "<nil>",
		`{"count": 5} {}`:      "more follows",
		"{}\r{}":               "more follows",
		`{}]`:                  "more follows",
		`{"cuont": 5}`:         `unknown field "cuont"`,
		`{"count": "5"}`:       `"count" cannot be this string; write a whole number`,
		`{"count": 5.0}`:       `"count" cannot be this number 5.0; write a whole number`,
		`{"sessions": "yes"}`:  "write true or false",
		`{"path": ["a", "b"]}`: "write text in quotes",
	} {
		var into struct {
			Settings
			Sessions bool   `json:"sessions"`
			Path     string `json:"path"`
		}
		assert.Contains(t, fmt.Sprint(strictjson.Decode(strings.NewReader(text), &into)), want)
	}
}
