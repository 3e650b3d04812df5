package amqp

import "example.com/halfway/internal/amqp/codec"

// Descriptors of the types that the specification defines.
const (
	typeOpen        = 0x10
	typeBegin       = 0x11
	typeAttach      = 0x12
	typeFlow        = 0x13
	typeTransfer    = 0x14
	typeDisposition = 0x15
	typeDetach      = 0x16
	typeEnd         = 0x17
	typeClose       = 0x18
	typeError       = 0x1d

	typeReceived = 0x23
	typeAccepted = 0x24
	typeRejected = 0x25
	typeReleased = 0x26
	typeModified = 0x27
	typeSource   = 0x28
	typeTarget   = 0x29

	typeCoordinator   = 0x30
	typeDeclare       = 0x31
	typeDischarge     = 0x32
	typeDeclared      = 0x33
	typeTransactional = 0x34

	typeSASLMechanisms = 0x40
	typeSASLInit       = 0x41
	typeSASLOutcome    = 0x44

	typeUnknown = 1<<64 - 1
)

// Descriptors of a message's sections.
const (
	SectionHeader                = 0x70
	SectionDeliveryAnnotations   = 0x71
	SectionAnnotations           = 0x72
	SectionProperties            = 0x73
	SectionApplicationProperties = 0x74
	SectionData                  = 0x75
	SectionSequence              = 0x76
	SectionValue                 = 0x77
	SectionFooter                = 0x78
)

// symbolic lists the names that a peer may send in place of the numbers.
var symbolic = map[string]uint64{
	"amqp:open:list": typeOpen, "amqp:begin:list": typeBegin, "amqp:attach:list": typeAttach,
	"amqp:flow:list": typeFlow, "amqp:transfer:list": typeTransfer, "amqp:disposition:list": typeDisposition,
	"amqp:detach:list": typeDetach, "amqp:end:list": typeEnd, "amqp:close:list": typeClose, "amqp:error:list": typeError,
	"amqp:received:list": typeReceived, "amqp:accepted:list": typeAccepted, "amqp:rejected:list": typeRejected,
	"amqp:released:list": typeReleased, "amqp:modified:list": typeModified,
	"amqp:source:list": typeSource, "amqp:target:list": typeTarget, "amqp:coordinator:list": typeCoordinator,
	"amqp:declare:list": typeDeclare, "amqp:discharge:list": typeDischarge, "amqp:declared:list": typeDeclared,
	"amqp:transactional-state:list": typeTransactional, "amqp:sasl-init:list": typeSASLInit,
	"amqp:header:list": SectionHeader, "amqp:delivery-annotations:map": SectionDeliveryAnnotations,
	"amqp:message-annotations:map": SectionAnnotations, "amqp:properties:list": SectionProperties,
	"amqp:application-properties:map": SectionApplicationProperties, "amqp:data:binary": SectionData,
	"amqp:amqp-sequence:list": SectionSequence, "amqp:amqp-value:*": SectionValue, "amqp:footer:map": SectionFooter,
}

// describe splits v into the number of its descriptor and its value.
func describe(v codec.Value) (uint64, codec.Value) {
	descriptor, value := v.Described()
	if descriptor.Kind() == codec.Ulong {
		return descriptor.Uint(), value
	}
	if number, known := symbolic[descriptor.Text()]; known {
		return number, value
	}
	return typeUnknown, value
}
