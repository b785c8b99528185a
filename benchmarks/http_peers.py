"""What the server is measured against: `python http_peers.py empty|faiss PORT`, on the same uvicorn and event loop."""

import sys

import numpy as np
import uvicorn
from common import scans

from radiofix.model.structs import Scan

UNHEARD_DBM, NEIGHBOURS = -105.0, 5


def empty():
    """Litestar validates the scan, and nothing else happens."""
    from litestar import Litestar, post
    from litestar.params import JSONBody

    @post("/api/v1/locate", status_code=200)
    async def locate(data: JSONBody[Scan]) -> dict[str, str]:
        return {"status": "ok"}

    return Litestar([locate], openapi_config=None)


def faiss():
    """Weighted kNN on `uji`, as a tutorial would write it, with no authentication."""
    import faiss
    from fastapi import FastAPI
    from pydantic import BaseModel

    class Reading(BaseModel):
        id: str
        rssi_dbm: float

    class Query(BaseModel):
        wifi: list[Reading]

    survey = scans("uji", "survey")
    keys, columns = np.unique(survey.readings["key"], return_inverse=True)
    levels = np.full((len(survey), len(keys)), UNHEARD_DBM, np.float32)
    levels[np.repeat(np.arange(len(survey)), np.diff(survey.offsets)), columns] = survey.readings["rssi_dbm"]
    column_of = {survey.texts[key]: at for at, key in enumerate(keys.tolist())}
    positions = np.column_stack([survey.rows["east"], survey.rows["north"]])
    faiss.omp_set_num_threads(1)
    index, app = faiss.IndexFlatL2(len(keys)), FastAPI()
    index.add(levels)

    @app.post("/api/v1/locate")
    async def locate(query: Query):
        heard = np.full((1, len(keys)), UNHEARD_DBM, np.float32)
        for reading in query.wifi:
            if reading.id in column_of:
                heard[0, column_of[reading.id]] = reading.rssi_dbm
        distances, nearest = index.search(heard, NEIGHBOURS)
        x_m, y_m = np.average(positions[nearest[0]], axis=0, weights=1 / (np.sqrt(distances[0]) + 1e-6))
        return {"x_m": x_m, "y_m": y_m}

    return app


if __name__ == "__main__":
    app = {"empty": empty, "faiss": faiss}[sys.argv[1]]()
    options = {"access_log": False, "server_header": False, "proxy_headers": False, "log_level": "warning"}
    uvicorn.run(app, port=int(sys.argv[2]), http="httptools", loop="uvloop", **options)
