"""Small invented files in each layout that is read."""

import io
import re
import zipfile

import polars as pl
import xlsxwriter

from radiofix.formats.options import ReadOptions
from radiofix.formats.reader import Reader

A, B = "0000005e0053", "00:00:5e:00:53:10"
WIDE = f"""time,x,y,floor,room,{A},{B}
2026-03-24T09:15:02Z,1.5,1234.25,1,Café,-50,-61.5
2026-03-24T09:15:04Z,3,-4,-1,Baño,100,-70
"""
LONG = f"""time,x,y,floor,room,bssid,rssi
2026-03-24T09:15:02Z,1.5,1234.25,1,Café,{A},-50
2026-03-24T09:15:04Z,3,-4,-1,Baño,{B},-70
2026-03-24T09:15:02Z,1.5,1234.25,1,Café,{B},-61.5
"""
MAC = "00:00:5e:00:53:10"
AT = "2025-03-04 09:15:02"
WIGLE = f"""WigleWifi-1.6,appRelease=9.9,model=Demo1,"brand=Acme, Inc"
MAC,SSID,AuthMode,FirstSeen,Channel,Frequency,RSSI,CurrentLatitude,CurrentLongitude,AltitudeMeters,AccuracyMeters,RCOIs,MfgrId,Type
{MAC.upper()},"Larch, ""attic\"\"",[ESS],{AT},36,5180,-58,12.5,45.5,40,4.5,,,WIFI
24405_4100_20480513,DemoTel,LTE;24405,{AT},1650,1650,-97,12.5,45.5,40,4.5,,,LTE
24405_4100_7,DemoTel,LTE;24405,{AT},1650,1650,-113,12.5,45.5,40,4.5,,,LTE
00:00:5e:00:53:a7,Someone's watch,Misc,{AT},0,7936,-71,12.5,45.5,40,4.5,,76,BLE
00:00:5e:00:53:11,Home_nomap,[ESS],{AT},1,2412,-40,12.5,45.5,40,4.5,,,WIFI
00:00:5e:00:53:11,,[ESS],2025-03-04 09:15:05,1,2412,-40,12.5,45.6,40,4.5,,,WIFI
{MAC},Larch,[ESS],2025-03-04 09:15:06,1,2412,-40,0,0,0,0,,,WIFI
{MAC},Larch,[ESS],2025-03-04 09:15:07,1,2412,-40,12.5,45.7,0,900,,,WIFI
"""
OLD_WIGLE = f"""WigleWifi-1.4,appRelease=2.26,model=Demo1
MAC,SSID,AuthMode,FirstSeen,Channel,RSSI,CurrentLatitude,CurrentLongitude,AltitudeMeters,AccuracyMeters,Type
{MAC},NAME,[ESS],2025-3-4 9:15:2,6,-58,12.5,45.5,40,4.5,WIFI
00:00:5e:00:53:11,Oak",[ESS],2025-3-4 9:15:2,6,-59,12.5,45.5,40,4.5,WIFI
"""
FIX = "timestamp,latitude,longitude,locationAccuracy,altitude,altitudeAccuracy,locationAge,speed,pressure"
REPORT = "1760000000000,12.5,45.5,6,,,400,1.5,"
NEOSTUMBLER = {
    "wifis.csv": f"{FIX},macAddress,wifiScanAge,signalStrength,ssid\n{REPORT},{MAC},1500,-58,Larch\n"
    f"{REPORT},00:00:5e:00:53:11,90000,-58,Oak\n",
    "cells.csv": f"{FIX},cellId,radioType,mcc,mnc,lac,psc,signalStrength,asu,arfcn,cellScanAge\n"
    f"{REPORT},9000000123,nr,244,05,700123,1,,40,1,0\n{REPORT},,lte,,,,7,-100,,1,0\n",
    "beacons.csv": f"{FIX},macAddress,beaconType,id1,id2,id3,bluetoothScanAge,signalStrength\n"
    f"{REPORT},00:00:5e:00:53:a7,533,u,1,2,-200,-71\n",
}
TOWER_COLLECTOR = """mcc,mnc,lac,cell_id,short_cell_id,rnc,psc,asu,dbm,ta,lat,lon,accuracy,speed,bearing,altitude,measured_at,net_type,neighboring,device,rsrp,rssi
244,5,41,70000,4464,1,7,26,-90,,12.5,45.5,6,0,90,40,"2025-03-04T09:15:03.250Z",UMTS,false,"Demo",,-51
244,2147483647,2147483647,2147483647,,,8,20,-96,,12.5,45.5,6,0,90,40,"2025-03-04T09:15:03.250Z",UMTS,true,"Demo",,
"""  # noqa: E501
OPENCELLID = """lat,lon,mcc,mnc,sid,lac,tac,nid,cellid,bid,psc,pci,signal,ta,measured_at,rating,speed,direction,act,devn
12.5,45.5,244,5,,,41,,70000,,,7,50,,"2025-03-04 09:15:03.250Z",6,0,90,LTE,"Demo"
"""
TRACE = f"""#\tstartTime:1574561136000
#\tSiteID:1\tFloorName:B1
1574561136000\tTYPE_WAYPOINT\t0\t10
1574561137000\tTYPE_WIFI\t"Larch\t{MAC}\t-58\t5180\t1574561135500
1574561137000\tTYPE_WIFI\tHome_nomap\t00:00:5e:00:53:11\t-58\t5180\t1574561135500
1574561136500\tTYPE_BEACON\tU\t0\t0\t-56\t-71\t2.5\t00:00:5E:00:53:A7\t1574561136500
1574561136600\tTYPE_GYROSCOPE\t1\t2\t3\t3
1574561140000\tTYPE_WAYPOINT\t4\t10
1574561141000\tTYPE_WIFI\t\t{MAC}\t-60\t5180\t1574561135500
"""
TOWERS = """radio,mcc,net,area,cell,unit,lon,lat,range,samples,changeable,created,updated,averageSignal
LTE,244,77,4100,20480513,211,45.5,12.25,1800,42,1,1700000000,1760000000,
UMTS,244,0,41,70000,-1,179.5,12.25,0,1,1,1700000000,1760000000,0
GSM,262,1,41,513,,8.5,50,100,1,1,1700000000,1760000000,
GSM,244,1,0,513,,45.5,12.25,100,1,1,1700000000,1760000000,
GSM,244,1,41,514,,east,12.25,100,1,1,1700000000,1760000000,
"""


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True, "default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return data.getvalue()


def cells(text):
    rows = [line.split(",") for line in text.splitlines()]
    return [[float(cell) if re.fullmatch(r"-?[1-9][\d.]*", cell) else cell for cell in row] for row in rows]


def parquet(text):
    data = io.BytesIO()
    frame = pl.read_csv(text.encode(), try_parse_dates=True, schema_overrides={"floor": pl.Float64})
    frame.with_columns(pl.col("room").cast(pl.Categorical), notes=[1]).write_parquet(data)
    return data.getvalue()


def read(data, purpose="survey", **options):
    reader = Reader(data.encode() if isinstance(data, str) else data, ReadOptions.of(**options), purpose=purpose)
    return list(reader.whole()), reader.intake
