"""The words that exports use for their columns, states and units."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(word.strip() for word in text.split(","))


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation: 'Tag Name' gives 'tagname'."""
    return re.sub(r"[\W_]+", "", name.lower())


SWITCHES = dict.fromkeys(_words("true, on, yes, wahr, vrai"), 1.0) | dict.fromkeys(
    _words("false, off, no, falsch, faux"), 0.0
)
STATUS = _words(
    """?, -, --, ---, –, —, ., nan, -nan, na, n/a, n.a., #n/a, #value!, #div/0!, #num!, #ref!, null,
    none, nil, \\n, inf, -inf, +inf, infinity, -infinity, bad, bad data, bad input, no data,
    no sample, unavailable, unknown, undefined, missing, error, err, invalid, offline, comm fail,
    i/o timeout, shutdown, scan off, pt created, configure, calc failed, intf shut, not connect,
    over range, under range"""
)
HEALTHY = _words("false, no, off, n, normal, ok, okay, good, healthy, nominal, benign, no fault")
FAULTY = _words("true, yes, on, y, x")

# Column names, as plain() gives them.
SERIES_NAMES = _words(
    """series, seriesname, entityid, entity, tag, tagname, tagid, tagpath, sensor, sensorname,
    sensorid, metric, metricname, variable, variablename, varname, parameter, channel, point,
    pointname, pointid, datapoint, signal, signalname, measurement, measurename, field,
    itemid, nodeid, topic, attribute"""
)
GENERAL_NAMES = _words("name, item, key")
OWNER_NAMES = _words("device, deviceid, devicename, asset, machine, equipment, host, station")
VALUE_NAMES = _words(
    """value, val, state, reading, varvalue, tagvalue, measurevalue, numericvalue, wert, messwert,
    valeur, valor, valore"""
)
UNIT_NAMES = _words("unit, units, uom, unitofmeasurement, engunits, einheit")
QUALITY_NAMES = _words("quality, status, statuscode, opcquality, qualitystring, validity, valid")
REMARK_NAMES = _words("comment, comments, note, notes, remark, remarks, description, operator")
MILLISECOND_NAMES = _words("millitm, ms, msec, millis, millisecond, milliseconds")
LABEL_NAMES = _words("anomaly, isanomaly, changepoint, label, labels, outlier, attack")
ROW_NAMES = _words("row, rowid, rowno, rownumber, record, recordno, recno, unnamed0, lfdnr")
COUNTER_NAMES = _words(
    "no, nr, n, num, number, id, idx, index, line, seq, sequence, sample, sampleno, scan, entryid"
)

# What a header row says of each column's kind, beside the row that names it.
KINDS = _words(
    """counter, analog, analogue, digital, smp, avg, average, mean, min, max, tot, std, sample, float,
    double, real, int, integer, long, bool, boolean, string, number, numeric"""
)
# A logger's own events in a long file, such as $RT_OFF$.
MARKER = re.compile(r"\$\w+\$")
END_OF_HEADER = re.compile(r"endofheader|headerend|(?:begin|start)?(?:of)?data(?:start|begin)?")
ELAPSED_NAME = re.compile(r"xvalue|x|(?:time)?offset|rel(?:ative)?time|elapsed\w*|sec(?:ond)?s?")
# What can only be said of a value, and never of the machine.
BAD_FLAG = re.compile(
    r"[(\[]?bad|comm\w* (?:fail|err|lo)|no data|not conn|i/o timeout|scan off"
    r"|\{.*\b(?:down|fault|stale|null|disabled)\b",
    re.IGNORECASE,
)
BAD_QUALITY = re.compile(
    r"bad|invalid|not? ?(?:valid|good|data|conn)|error|fail|fault|missing|offline|stale",
    re.IGNORECASE,
)

TIME_NAME = re.compile(
    r"(?:date|time|datetime|timestamp|stamp|ts|t|epoch|unix|utc|gmt|local|zeit|datum|zeitstempel"
    r"|when|uhrzeit|fecha|hora|heure|horodatage|tijd|lastchanged|lastupdated|createdat|elapsed"
    r"|(?:sample|event|source|server|log|record)(?=time|date))"
    r"(?:date|time|stamp|epoch|unix|utc|gmt|local|zeit|and|s|sec|seconds|ms|us|ns|\d{2,4})*"
)
ACCUMULATOR = re.compile(r"hour|hrs|\bh\b|run|time|cycle|count|total|start|stunden", re.IGNORECASE)
SUMMARY = re.compile(
    r"\W*(?:(?:grand |sub)?totals?|sum|summe|summary|averages?|avg|mean|median|mittelwert"
    r"|min(?:imum)?|max(?:imum)?|std\w*|count|rows?|records?|number of|end of)\b",
    re.IGNORECASE,
)
_BASE_UNIT = (
    r"(?:[kmµμuhMG]?(?:W|Wh|VA|var|varh|V|A|Hz|Pa|bar|g|m|l|s|J|N|Nm|S|Ω|ohm)|[°º] ?[CF]?"
    r"|deg ?[CF]?|[CFK℃℉]|% ?(?:RH)?|psi[ag]?|bar[ag]|rpm|ppm|ppb|mph|gpm|lpm|cfm|dBm?|lux|lx"
    r"|volts?|amps?|watts?|cm|in|ft|h|hr|min|t|mmHg|inHg|1(?=/))"
)
UNIT = re.compile(rf"{_BASE_UNIT}(?:\^?[23²³])?(?:/{_BASE_UNIT}(?:\^?[23²³])?)?", re.IGNORECASE)
