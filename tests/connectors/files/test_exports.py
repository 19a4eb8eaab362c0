"""One recording in the shapes that historians, loggers and spreadsheets give it. The numbers are made up."""

import pytest

from tests.connectors.files.support import Read, expected, lines, write

ISO = "{t:%Y-%m-%d %H:%M:%S}"
PLAIN = ISO + ",{a},{b}"
UNNAMED = ("column_2", "column_3")


def long(template):
    return "\n".join(template.replace("TAG", tag).replace("VALUE", value) for tag, value in PAIRS)


PAIRS = (("temp", "{a}"), ("flow", "{b}"))

# The text above the rows, the rows' template, and the tags if they are not temp and flow.
SHAPES = {
    "plain": ("time,temp,flow\n", PLAIN),
    "byte order mark": ("\ufefftime,temp,flow\n", PLAIN),
    "no header": ("", PLAIN, *UNNAMED),
    "time last": ("temp,flow,when\n", "{a},{b}," + ISO),
    "unnamed time": (",temp,flow\n", PLAIN),
    "bars": ("time|temp|flow\n", ISO + "|{a}|{b}"),
    "decimal commas": ("Zeit;temp;flow\n", "{t:%d.%m.%Y %H:%M};{A};{B}"),
    "quoted decimal commas": ("time,temp,flow\n", ISO + ',"{A}","{B}"'),
    "tabs and decimal commas": ("time\ttemp\tflow\n", ISO + "\t{A}\t{B}"),
    "thousands": ("time,temp,flow\n", ISO + ',{a},"{b:,}"'),
    "units in cells": ("sep=,\nTime,temp,flow\n", ISO + ",{a} °C,{b} m³/h"),
    "padded": ("time , temp , flow \n", ISO + " , {a:10} , {b:10} "),
    "aligned": ("date       time      temp   flow\n", ISO + " {a:8} {b:10}"),
    "aligned under a comment": ("# time temp flow\n", " {t:%Y-%m-%dT%H:%M}  {a:.6e}  {b:.6e}"),
    "ruled": ("time,temp,flow\n----,----,----\n", PLAIN),
    "title and units": (
        "Pump report\n\nExported,2024-04-01 08:00\nBy,night shift\n\ntime,temp,flow\n,°C,l/h\n",
        PLAIN,
    ),
    "title with a line break": ('time,"temp\n°C","flow\nl/h"\n', PLAIN, "temp °C", "flow l/h"),
    "groups": (",In,,Out,\ntime,p,q,p,q\n", ISO + ",{a},NaN,{b},NaN", "In p", "Out p"),
    "names above Value": (",temp,flow\nTimestamp,Value,Value\n", PLAIN),
    "descriptions under names": (
        "Tag,temp,flow\nDescription,Bearing temperature,Main flow\nUnit,C,l/h\n",
        PLAIN,
    ),
    "numbered tags": ("time,101,102\n", PLAIN, "101", "102"),
    "separator after each row": ("time,temp,flow\n", PLAIN + ","),
    "separator after the header": ("time,temp,flow,\n", PLAIN),
    "blank line after each row": ("time,temp,flow\n", PLAIN + "\r\r"),
    "comment column left off": ("time,temp,flow,comment\n", PLAIN),
    "text columns": ("time,operator,temp,flow,note\n", ISO + ',shift A,{a},{b},"checked, fine"'),
    "data frame index": (",time,temp,flow\n", "{n}," + PLAIN),
    "R row names": ('"time","temp","flow"\n', '"{n}",' + PLAIN),
    "date and time": ("Date,Time,temp,flow\n", "{t:%m/%d/%Y},{t:%I:%M:%S %p},{a},{b}"),
    "time before date": ("Hora;Fecha;temp;flow\n", "{t:%H:%M};{t:%d/%m/%y};{A};{B}"),
    "date and time without names": ("", "{t:%d-%b-%y},{t:%H:%M:%S},{a},{b}", "column_3", "column_4"),
    "date and time as numbers": ("date,time,temp,flow\n", "{t:%Y%m%d},{t:%H%M%S},{a},{b}"),
    "parts of the date": ("No,year,month,day,hour,minute,temp,flow\n", "{n},{t:%Y,%m,%d,%H,%M},{a},{b}"),
    "short parts of the date": (
        "#YY MM DD hh mm temp flow\n#yr mo dy hr mn degC l/h\n",
        "{t:%Y %m %d %H %M} {a} {b}",
    ),
    "local and UTC": ("Local time,UTC time,temp,flow\n", "{local:%Y-%m-%d %H:%M}," + PLAIN),
    "epoch beside text": ("time,epoch,temp,flow\n", ISO + ",{s},{a},{b}"),
    "epoch without a header": ("", "{s},{a},{b}", *UNNAMED),
    "epoch under another name": ("unixtime,temp,flow\n", "{s},{a},{b}"),
    "start and end of intervals": ("Start,End,temp,flow\n", ISO + "," + PLAIN),
    "quality of the row": ("time,temp,flow,quality\n", PLAIN + ",Good"),
    "quality of each tag": ("time,temp,temp_Quality,flow,flow_Quality\n", ISO + ",{a},192,{b},192"),
    "time for each tag": ("temp Time;temp ValueY;flow Time;flow ValueY\n", ISO + ";{A};" + ISO + ";{B}"),
    "time for each tag, apart": ("temp,,,flow,\n", ISO + ",{a},," + ISO + ",{b}"),
    "time for each tag, under it": (
        "temp,,flow,\nTimestamp,Value,Timestamp,Value\n",
        ISO + ",{a}," + ISO + ",{b}",
    ),
    "Campbell TOA5": (
        '"TOA5","mast","CR1000","1","Std.22","CPU:a.CR1","5","Table1"\n"TIMESTAMP","RECORD","temp","flow"\n'
        '"TS","RN","Deg C","l/h"\n"","","Avg","Smp"\n',
        f'"{ISO}",{{n}},{{a}},{{b}}',
    ),
    "HOBO": (
        '"Plot Title: 1"\n"#","Date Time, GMT-05:00","Temp, °F","Flow, l/h","Stopped","End Of File"\n',
        "{n},{local:%m/%d/%y %I:%M:%S %p},{a},{b},,",
        "Temp, °F",
        "Flow, l/h",
    ),
    "Siemens S7 data log": (
        "SeqNo,Date,UTC Time,temp,flow\n",
        "{n:6},{t:%m/%d/%Y},{t:%H:%M:%S},{a:14E},{b:14E}",
    ),
    "FactoryTalk wide": (
        ";Date,Time,Millitm,Marker,temp,Sts_00,flow,Sts_01\n",
        "{t:%m/%d/%Y,%H:%M:%S},000, ,{a:14}, ,{b:14}, ",
    ),
    "FactoryTalk long": (
        ";Date,Time,Millitm,Tagname,Value,Status,Marker\n",
        long("{t:%m/%d/%Y,%H:%M:%S},  0,TAG      ,   VALUE, , "),
    ),
    "RSLogix trend": (
        '"Controller Name:","L1"\n"Trend Tags:",2\n"Start Time:",3/14/2024,22:00:00;000\n\n'
        '"Header:",Date,Time,"temp","flow"\n',
        "Data,{t:%m/%d/%Y},{t:%H:%M:%S};000,{a},{b}",
    ),
    "Graphtec": (
        'Vendor,"G"\nSampling interval,10min\nTotal data points,30\nAMP settings\nCH,Signal name,Range\n'
        "CH1,temp,50\nCH2,flow,50\nData\nNumber,Date&Time,ms,temp,flow,Alarm1-10\nNO.,Time,ms,degC,V,A1234567890\n",
        "{n},{t:%Y/%m/%d %H:%M:%S},0,+ {a},+{b},LLLLLLLLLL",
    ),
    "Windows performance log": (
        '"(PDH-CSV 4.0) (Coordinated Universal Time)(0)","temp","flow"\n',
        '"{t:%m/%d/%Y %H:%M:%S}.000","{a}","{b}"',
    ),
    "ThingSpeak": ("created_at,entry_id,temp,flow\n", ISO + " UTC,{n},{a},{b}"),
    "InfluxDB pivoted": (",result,table,_time,_measurement,temp,flow\n", ",,0," + ISO + ",m,{a},{b}"),
    "long title": ("".join(f"Setting {n},{n}\n" for n in range(12)) + "\ntime,temp,flow\n", PLAIN),
    "date and seconds": ("date,time,temp,flow\n", "{t:%Y-%m-%d},{second},{a},{b}"),
    "date and HHMM": ("date,time,temp,flow\n", "{t:%Y-%m-%d},{t:%H%M},{a},{b}"),
    "date, time and the export's": (
        "Exported,Date,Time,temp,flow\n",
        "2025-01-01 08:00,{t:%Y-%m-%d,%H:%M},{a},{b}",
    ),
    "InfluxDB 1": ("name,time,temp,flow\n", "line,{s}000000000,{a},{b}"),
    "GE Historian": (
        "[Data]\nTagname,TimeStamp,Value,DataQuality\n",
        long("TAG,{t:%m/%d/%y %H:%M},VALUE,Good"),
    ),
    "AVEVA Historian": (
        "DateTime,TagName,Value,vValue,Quality,QualityDetail,OPCQuality\n",
        long(ISO + ".0000000,TAG,VALUE,VALUE,0,192,192"),
    ),
    "PI": ("tag,time,value,status,questionable\n", long("TAG,{t:%d-%b-%Y %H:%M:%S},VALUE,0,False")),
    "Ignition": (
        "tagpath,intvalue,floatvalue,stringvalue,dataintegrity,t_stamp\n",
        long("TAG,,VALUE,,192,{s}000"),
    ),
    "Kepware DataLogger": (
        "id,_NAME,_NUMERICID,_VALUE,_TIMESTAMP,_QUALITY\n",
        long("{n},TAG,0,VALUE," + ISO + ",192"),
    ),
    "WinCC Professional": (
        "ValueID;Timestamp;RealValue;Quality;Flags\n",
        "7;" + ISO + ";{A};128;8392704",
        "7",
        "",
    ),
    "Home Assistant": ("entity_id,state,last_changed\n", long("TAG,VALUE,{t:%Y-%m-%dT%H:%M:%S}.000Z")),
    "Timestream": ("measure_name,time,measure_value::double\n", long("TAG," + ISO + ".000000000,VALUE")),
    "long without a header": ("", long("TAG," + ISO + ",VALUE")),
    "long without a header, with quality": ("", long("TAG," + ISO + ",VALUE,192")),
    "long in another language": ("Messstelle;Zeitpunkt;Messwert;Einheit\n", long("TAG;" + ISO + ";VALUE;x")),
    "long with units": ("time,sensor,value,unit,description\n", long(ISO + ",TAG,VALUE,uTAG,the TAG")),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_series(tmp_path, shape):
    above, template, *tags = SHAPES[shape]
    read = Read(write(tmp_path, above + lines(template)))
    assert read.series == expected(*tags), read.notes
    assert not read.rejects


@pytest.mark.parametrize(
    "written",
    [
        "{t:%Y-%m-%dT%H:%M:%S}Z",
        "{t:%Y-%m-%dT%H:%M:%S}.000000+00:00",
        "{local:%Y-%m-%d %H:%M:%S}-05:00",
        "{local:%Y-%m-%d %H:%M:%S} -0500",
        "{local:%Y-%m-%d %H:%M:%S}-05",
        "{local:%Y-%m-%d %H:%M:%S} -0500 EST",
        "{local:%Y-%m-%d %H:%M:%S}.0 UTC-05:00",
        "{local:%m/%d/%Y %I:%M %p} EST",
        "{t:%Y-%m-%d %H:%M:%S},000",
        "{t:%Y-%m-%d %H:%M:%S}:000",
        "{t:%Y-%m-%d-%H:%M:%S}.000",
        "{t:%Y.%m.%d %H.%M.%S}",
        "{t:%Y-%m-%d_%H-%M-%S}",
        "{t:%Y/%m/%d  %H:%M}",
        "{t:%Y}年{t.month}月{t.day}日 {t:%H:%M}",
        "{t:%Y%m%dT%H%M%S}Z",
        "{t:%Y%m%d%H%M}",
        "{t:%y-%m-%d %H:%M}",
        "{t.day}.{t.month}.{t:%y} {t.hour}:{t:%M}",
        "{t.day}. {t.month}. {t:%Y %H:%M}",
        "{t.month}/{t.day}/{t:%Y, %I:%M:%S}\u202f{t:%p}",
        "{t:%d/%m/%Y %I:%M:%S} {t:%p}",
        "{t:%d-%b-%y %H:%M:%S}.0",
        "{t:%d%b%Y:%H:%M:%S}",
        "{t:%d/%b/%Y:%H:%M:%S} +0000",
        "{t:%d %B %Y %H:%M}",
        "{t:%d}. März {t:%Y %H:%M}",
        "{t:%d}-mars-{t:%y %H:%M}",
        "{t:%b %d, %Y @ %H:%M:%S}.000",
        "{t:%a, %d %b %Y %H:%M:%S} GMT",
        "{t:%a %b %d %H:%M:%S %Y}",
        "{t:%a %b %d %H:%M:%S} UTC {t:%Y}",
        "{local:%a %b %d %Y %H:%M:%S} GMT-0500 (Eastern Standard Time)",
        "DT#{t:%Y-%m-%d-%H:%M:%S}",
        "'{t:%Y-%m-%d %H:%M:%S}",
        "{s}",
        "{s}.000",
        "{s}000",
        "{s}000000",
        "{s}000000000",
        "{s:.12e}",
        "{days:.9f}",
    ],
)
def test_each_way_of_writing_times_gives_the_same_series(tmp_path, written):
    read = Read(write(tmp_path, "time\ttemp\tflow\n" + lines(written + "\t{a}\t{b}")))
    assert read.series == expected(), read.notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, end):
    text = ("time,Kühler °C,débit\n" + lines(PLAIN)).replace("\n", end)
    assert Read(write(tmp_path, text, encoding=encoding)).series == expected("Kühler °C", "débit")


def test_other_encodings_by_setting(tmp_path):
    path = write(tmp_path, "время,темп,расход\n" + lines(PLAIN), encoding="cp1251")
    assert Read(path, encoding="cp1251").series == expected("темп", "расход")


@pytest.mark.parametrize(
    ("name", "tag", "count", "rejected"),
    [
        ("airquality_semicolon_decimal_comma.csv", "AH", 9356, [9332, 9345]),
        ("campbell_toa5.csv", "Spd80mN", 188, []),
        ("grafana_series_as_rows.csv", "Probe-1", 1491, []),
        ("pi_datalink_fr_no_header.csv", "column_2", 46415, []),
        ("wincc_hmi_archive.csv", "Tag4", 66, []),
        ("wonderware_well_pressure_long.csv", "press", 2878, []),
    ],
)
def test_real_exports(data, name, tag, count, rejected):
    path = data / "exports" / name
    read = Read(path)
    assert len(read.values(tag, path.stem)) == count
    assert [reject.offset for reject in read.rejects] == rejected
