package filter

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"example.com/halfway/broker/message"
)

// likeness is subject LIKE pattern ESCAPE escape.
type likeness struct {
	subject, pattern, escape expression
	compiled                 *regexp.Regexp // when pattern and escape are constants
}

func newLikeness(subject, pattern, escape expression) likeness {
	test := likeness{subject: subject, pattern: pattern, escape: escape}
	constantPattern, ok := pattern.(literal)
	if constantEscape, alsoOK := escape.(literal); ok && alsoOK {
		// On failure, test tries again and reports it.
		test.compiled, _ = compilePattern(constantPattern.String(), constantEscape.String())
	}
	return test
}

func (l likeness) test(m *message.Message) (truth, error) {
	var operands [3]operand
	for i, e := range [...]expression{l.subject, l.pattern, l.escape} {
		var err error
		if operands[i], err = e.evaluate(m); err != nil || operands[i].class == classMissing {
			return unknown, err
		}
	}
	value, pattern, escape := operands[0], operands[1], operands[2]
	if value.class == classNull || pattern.class == classNull {
		return no, nil
	}
	compiled := l.compiled
	if compiled == nil {
		var err error
		if compiled, err = compilePattern(pattern.String(), escape.String()); err != nil {
			return unknown, err
		}
	}
	return truthOf(compiled.MatchString(value.String())), nil
}

// compilePattern translates to a regular expression, which never backtracks.
// As on Azure, the wildcards stop at a line feed, only the first character of
// escape counts, and an escape at the very end is ignored.
func compilePattern(pattern, escape string) (*regexp.Regexp, error) {
	if utf8.RuneCountInString(pattern) > MaxLength {
		return nil, fmt.Errorf("a LIKE pattern is longer than %d characters", MaxLength)
	}
	escapeRune, _ := utf8.DecodeRuneInString(escape)
	var source strings.Builder
	escaped := false
	for _, r := range pattern {
		switch {
		case !escaped && escape != "" && r == escapeRune:
			escaped = true
			continue
		case !escaped && r == '%':
			source.WriteString(".*")
		case !escaped && r == '_':
			source.WriteByte('.')
		default:
			source.WriteString(regexp.QuoteMeta(string(r)))
		}
		escaped = false
	}
	return regexp.Compile("^" + source.String() + "$")
}
