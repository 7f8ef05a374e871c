package main

import (
	"reflect"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/backtest"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/historyapi"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/replay"
	"github.com/fuseline/fuseline/internal/report"
	"github.com/fuseline/fuseline/internal/revocation"
	"github.com/fuseline/fuseline/internal/spend"
)

// derived names the types whose schemas are made by reflection. A type inside
// one of them that is not listed is written out in place.
var derived = map[reflect.Type]string{
	reflect.TypeFor[admission.Stats](): "Admission",
	reflect.TypeFor[spend.Usage]():     "Usage",
	reflect.TypeFor[peers.Listing]():   "ProcessList",

	reflect.TypeFor[breakers.Listing](): "BreakerList",
	reflect.TypeFor[breakers.Breaker](): "Breaker",
	reflect.TypeFor[breakers.Order]():   "BreakerOrder",
	reflect.TypeFor[breakers.Receipt](): "BreakerReceipt",
	reflect.TypeFor[replay.Request]():   "ReplayRequest",
	reflect.TypeFor[replay.Rules]():     "ReplayRules",
	reflect.TypeFor[replay.Result]():    "Replay",
	reflect.TypeFor[replay.Change]():    "BreakerChange",

	reflect.TypeFor[backtest.Request](): "BacktestRequest",
	reflect.TypeFor[backtest.Result]():  "Backtest",

	reflect.TypeFor[historyapi.CaseID]():  "CaseID",
	reflect.TypeFor[historyapi.Case]():    "Case",
	reflect.TypeFor[historyapi.NewNote](): "NewNote",
	reflect.TypeFor[historyapi.Notes]():   "NoteList",
	reflect.TypeFor[history.Note]():       "Note",

	reflect.TypeFor[console.Session]():     "Session",
	reflect.TypeFor[console.Trial]():       "Trial",
	reflect.TypeFor[console.TrialResult](): "TrialResult",
	reflect.TypeFor[console.Status]():      "ServiceStatus",

	reflect.TypeFor[admin.ShrinkOrder](): "ShrinkOrder",
	reflect.TypeFor[admin.Shrunk]():      "Shrunk",

	reflect.TypeFor[holds.Listing]():      "HoldList",
	reflect.TypeFor[holds.Summary]():      "Hold",
	reflect.TypeFor[holds.Settlement]():   "Settlement",
	reflect.TypeFor[holds.Case]():         "HoldCase",
	reflect.TypeFor[holds.RecheckOrder](): "RecheckOrder",

	reflect.TypeFor[deliver.Endpoints]():      "EndpointList",
	reflect.TypeFor[deliver.EndpointStatus](): "Endpoint",
	reflect.TypeFor[deliver.Action]():         "EndpointAction",
	reflect.TypeFor[deliver.Deliveries]():     "DeliveryList",
	reflect.TypeFor[deliver.DeliveryStatus](): "Delivery",
	reflect.TypeFor[deliver.Attempt]():        "DeliveryAttempt",
	reflect.TypeFor[deliver.Replay]():         "DeadLetterReplay",
	reflect.TypeFor[deliver.Replayed]():       "DeadLettersReplayed",
	reflect.TypeFor[revocation.Metadata]():    "Transmitter",

	reflect.TypeFor[report.Timeline]():     "Timeline",
	reflect.TypeFor[report.Incident]():     "Incident",
	reflect.TypeFor[report.Verdicts]():     "DegradedVerdicts",
	reflect.TypeFor[report.Weights]():      "Weights",
	reflect.TypeFor[admin.BackupRequest](): "BackupRequest",
}
