package amqp

import (
	"iter"

	"example.com/halfway/internal/amqp/codec"
)

// Message is an encoded message cut into its sections, whose bytes it borrows.
// A section that is absent is null.
type Message struct {
	Header, Properties                                              codec.Value // lists
	DeliveryAnnotations, Annotations, ApplicationProperties, Footer codec.Value // maps

	Body        []byte      // the body's sections as they were encoded
	BodySection uint64      // SectionData, SectionSequence or SectionValue; 0 without a body
	BodyCount   int         // how many sections the body has
	Value       codec.Value // what the last of them holds
}

// Parse cuts payload into sections and validates all of them, so that no
// sender can store what would break a receiver's decoder.
func (m *Message) Parse(payload []byte) error {
	*m = Message{}
	bodyStart, bodyEnd := 0, 0
	for rest := payload; len(rest) > 0; {
		start := len(payload) - len(rest)
		section, after, err := codec.Cut(rest)
		descriptor, value := describe(section)
		if err == nil {
			err = value.Validate()
		}
		if err == nil {
			err = m.set(descriptor, value)
		}
		if err != nil {
			return Errorf(DecodeError, "the message cannot be read at byte %d: %v", start, err)
		}
		rest = after
		if descriptor < SectionData || descriptor > SectionValue {
			continue
		}
		if m.BodyCount == 0 {
			bodyStart = start
		} else if descriptor != m.BodySection || descriptor == SectionValue || start != bodyEnd {
			return Errorf(DecodeError, "the message has more than one body")
		}
		bodyEnd = len(payload) - len(rest)
		m.Body, m.BodySection, m.Value = payload[bodyStart:bodyEnd], descriptor, value
		m.BodyCount++
	}
	return nil
}

func (m *Message) set(descriptor uint64, value codec.Value) error {
	want := codec.Map
	switch descriptor {
	case SectionHeader:
		m.Header, want = value, codec.List
	case SectionDeliveryAnnotations:
		m.DeliveryAnnotations = value
	case SectionAnnotations:
		m.Annotations = value
	case SectionProperties:
		m.Properties, want = value, codec.List
	case SectionApplicationProperties:
		m.ApplicationProperties = value
	case SectionFooter:
		m.Footer = value
	case SectionData:
		want = codec.Binary
	case SectionSequence:
		want = codec.List
	case SectionValue:
		return nil
	default:
		return codec.ErrMalformed
	}
	if value.Kind() != want && !value.IsNull() {
		return codec.ErrType
	}
	return nil
}

// Data yields the content of each data section.
func (m *Message) Data() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := m.Body; m.BodySection == SectionData && len(rest) > 0; {
			var section codec.Value
			section, rest, _ = codec.Cut(rest)
			if _, value := section.Described(); !yield(value.Bytes()) {
				return
			}
		}
	}
}
