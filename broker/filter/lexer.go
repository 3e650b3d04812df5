package filter

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokenEnd       tokenKind = iota
	tokenWord                // a keyword or a plain name
	tokenName                // a [bracketed] or "quoted" name
	tokenString              // 'text'
	tokenNumber              // 1, 1.5 or 1e3
	tokenParameter           // @name
	tokenSymbol              // an operator or punctuation
)

type token struct {
	kind   tokenKind
	text   string // with delimiters and their escapes removed
	offset int    // in bytes
}

// is reports whether t is the given keyword or symbol.
func (t token) is(text string) bool {
	return (t.kind == tokenWord || t.kind == tokenSymbol) && strings.EqualFold(t.text, text)
}

func (t token) String() string {
	if t.kind == tokenEnd {
		return "the end"
	}
	return fmt.Sprintf("%.40q", t.text)
}

// SyntaxError says where and why an expression was refused.
type SyntaxError struct {
	Line, Column int // both from 1, the column in characters
	Problem      string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Problem)
}

func syntaxError(source string, offset int, format string, args ...any) error {
	before := source[:offset]
	return &SyntaxError{
		Line:    strings.Count(before, "\n") + 1,
		Column:  utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1,
		Problem: fmt.Sprintf(format, args...),
	}
}

// lex returns the tokens of source. The last one is tokenEnd.
func lex(source string) ([]token, error) {
	var tokens []token
	for rest := source; ; {
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		offset := len(source) - len(rest)
		if rest == "" {
			return append(tokens, token{kind: tokenEnd, offset: offset}), nil
		}
		next, length, problem := scanToken(rest)
		if problem != "" {
			return nil, syntaxError(source, offset, "%s", problem)
		}
		next.offset = offset
		tokens = append(tokens, next)
		rest = rest[length:]
	}
}

func scanToken(text string) (t token, length int, problem string) {
	first, _ := utf8.DecodeRuneInString(text)
	switch {
	case first == '\'':
		return scanDelimited(tokenString, text, '\'')
	case first == '"':
		return scanDelimited(tokenName, text, '"')
	case first == '[':
		return scanDelimited(tokenName, text, ']')
	case first >= '0' && first <= '9':
		length = numberLength(text)
		if wordLength(text[length:]) > 0 || strings.HasPrefix(text[length:], ".") {
			return t, 0, "this is not a number; write one like 12, 1.5 or 1e3, or put a name in [brackets]"
		}
		return token{kind: tokenNumber, text: text[:length]}, length, ""
	case first == '@':
		if length = 1 + wordLength(text[1:]); length == 1 {
			return t, 0, "@ must be followed by a parameter's name"
		}
		return token{kind: tokenParameter, text: text[:length]}, length, ""
	case first == '_' || unicode.IsLetter(first):
		length = wordLength(text)
		return token{kind: tokenWord, text: text[:length]}, length, ""
	}
	for _, symbol := range [...]string{"<>", "<=", ">=", "!=", "=", "<", ">", "+", "-", "*", "/", "%", "(", ")", ",", ".", ";"} {
		if strings.HasPrefix(text, symbol) {
			return token{kind: tokenSymbol, text: symbol}, len(symbol), ""
		}
	}
	return t, 0, fmt.Sprintf("%q has no meaning here; put text in 'single quotes' and unusual names in [brackets]", first)
}

// scanDelimited reads up to the closing delimiter, which stands for itself when doubled.
func scanDelimited(kind tokenKind, text string, closing byte) (t token, length int, problem string) {
	var content strings.Builder
	for i := 1; i < len(text); i++ {
		if text[i] == closing {
			if i++; i == len(text) || text[i] != closing {
				return token{kind: kind, text: content.String()}, i, ""
			}
		}
		content.WriteByte(text[i])
	}
	return t, 0, fmt.Sprintf("this %c is never closed; add %c", text[0], closing)
}

func wordLength(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, func(r rune) bool {
		return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
	}))
}

func numberLength(text string) int {
	digitsEnd := func(from int) int { return len(text) - len(strings.TrimLeft(text[from:], "0123456789")) }
	end := digitsEnd(0)
	// extend takes a prefix of the given length only if digits follow it.
	extend := func(prefix int) {
		if after := digitsEnd(end + prefix); after > end+prefix {
			end = after
		}
	}
	if strings.HasPrefix(text[end:], ".") {
		extend(1)
	}
	if rest := text[end:]; len(rest) > 1 && (rest[0] == 'e' || rest[0] == 'E') {
		if rest[1] == '+' || rest[1] == '-' {
			extend(2)
		} else {
			extend(1)
		}
	}
	return end
}
